"""Every Python name that the docs of commit 9732448 show, or that its databases store, still imports."""

from pkgutil import resolve_name

import pytest

NAMES = {
    "importer": "Link LinkedImportMixin LinkedResource Options dedupe_file import_file register",
    "importer.admin": "LinkedImportMixin RunAdmin",
    "importer.admin.access": "AdminAccess",
    "importer.admin.undoing": "UndoAccess",
    "importer.crm.models": "Company Contact Product Tag",
    "importer.crm.resources": "CompanyResource ContactResource ProductResource",
    "importer.models": "Run",
    "importer.provenance": "FieldOrigin provenance",
    "importer.pruning": "Pruned prune_imports",
    "importer.reading": "Fallback ReadOptions open_table",
    "importer.runs": "cancel execute requeue",
    "importer.tasks": "watch work",
    "importer.undo": "Kept Undone needs obstacle undo_import",
    "importer.writing": "write_table",
    "linking": "Busy Entity InDoubt Key Refused Resolver register resolve",
    "linking.admin": "LinkedAdminMixin register waiting",
    "linking.merging": "MergePlan merge plan_merge prune unmerge",
    "linking.models": "Answer Merge Question",
    "linking.normalise": "accents casefold chain collapse configure domain email email_domain exact"
    " nullish numeric phone phone_in punctuation text trim unicode url",
    "linking.review": "Answered Released answer count_rows open_questions standing_answers sweep withdraw",
    "linking.suggestions": "find_duplicates last_scan not_duplicates refresh stored_duplicates"
    " withdraw_dismissal",
    "linking.survivorship": "Policies Version consolidate",
}


@pytest.mark.parametrize("module", NAMES)
def test_it_still_has_its_names(module):
    found = resolve_name(module)
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []
