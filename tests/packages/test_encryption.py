"""The value of an encrypted field is in none of this project's tables, and everything works as usual."""

import re
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.files.base import ContentFile
from django.db import models, transaction
from django.utils import timezone
from django_countries.fields import CountryField
from phonenumber_field.modelfields import PhoneNumberField

import linking
from importer.models import Draft, Run, Source
from importer.pruning import prune_imports
from importer.runs import drafts, execute
from importer.runs.rejects import rejected_rows
from importer.undo import undo_import
from linking import bindings, db, index, keyset, merging, review
from linking.entities import entity_for, registry
from linking.index import filled
from linking.index.migrating import after_migrate
from linking.index.renaming import rename_field
from linking.models import Answer, Binding, DigestKey, JournalPage, Question
from linking.resolving.decisions import BY_LINK
from linking.review import wording
from linking.rules.matching import Cover
from linking.sealing import is_encrypted, unseal
from tests.imports import errors, load, outcomes, stored
from tests.packagesapp.imports import PatientResource, VisitResource, resource
from tests.packagesapp.models import LowerField, Patient, Visit

pytestmark = pytest.mark.django_db

HEADER = "name,ssn,diagnosis,salary"


def leaks():
    """Each secret here has the word "secret" in it, or is the salary. No cipher text has a space."""
    ours = (*apps.get_app_config("linking").get_models(), *apps.get_app_config("importer").get_models())
    query = r"SELECT t::text FROM {} AS t WHERE t::text ~* 'secret |\m9876543\M'"
    return [row for model in ours for row in db.execute(query.format(model._meta.db_table))]


def test_journal_aliases_and_merges():
    load(PatientResource, HEADER, "Ann,secret 1,secret flu,9876543", "Bo,secret 2,,")
    run = load(PatientResource, HEADER, "Ann,secret 1,secret cold,1")
    ann, bo = Patient.objects.order_by("pk")
    merge = merging.merge(Patient, ann.pk, [bo.pk], takes={"name": ann.pk, "ssn": ann.pk})
    assert linking.resolve(Patient, ssn="secret 2") == ann
    assert leaks() == []
    merging.unmerge(merge)
    undo_import(run)
    assert leaks() == []
    assert stored(Patient, "name", "ssn", "diagnosis", "salary") == [
        ("Ann", "secret 1", "secret flu", 9876543),
        ("Bo", "secret 2", None, None),
    ]


def test_the_default_that_a_migration_gave():
    load(PatientResource, HEADER, "Ann,secret 1,secret flu,")
    filled.note(Patient, "diagnosis")
    assert (leaks(), filled.read(Patient)["diagnosis"].value) == ([], "secret flu")


def test_held_and_rejected_rows_questions_and_answers():
    Patient.objects.create(name="Ann", ssn="secret 1", salary=9876543)
    lines = HEADER, "Ann,secret 1,secret flu,", "Ann,secret 1,secret cold,", "Bo,secret 2,é,secret sum"
    load(PatientResource, *lines, dry_run=True)
    load(PatientResource, *lines)
    run = load(PatientResource, *lines)
    assert outcomes(run) == {"held": 2, "rejected": 1}
    assert leaks() == []
    [question] = wording.describe_questions(list(Question.objects.all()))
    assert "secret 1" in question["title"]
    assert [option["value"] for option in question["conflicts"]["diagnosis"]] == ["secret flu", "secret cold"]
    assert errors(run)[0][:2] == (4, "salary")
    assert [row[:4] for row in rejected_rows(run)[1]] == [["Bo", "secret 2", "é", "secret sum"]]
    review.answer(question["id"], "take", takes={"diagnosis": "3"})
    assert stored(Patient, "diagnosis") == ["secret cold"]
    assert leaks() == []
    assert "held" not in outcomes(load(PatientResource, *lines))


def test_feeds_links_and_set_cells():
    assert outcomes(load(PatientResource, HEADER, "Ann,secret 1,secret flu,", feed="ward")) == {"created": 1}
    Patient.objects.update(diagnosis="by hand")
    run = load(PatientResource, HEADER, "Anne,secret 1,secret flu,", feed="ward", set={"salary": "9876543"})
    assert (outcomes(run), stored(Patient, "name", "diagnosis")) == ({"updated": 1}, [("Anne", "by hand")])
    lines = "name,patient,ssn,diagnosis", "Monday,Anne,secret 1,secret other"
    load(VisitResource, *lines, dry_run=True)
    load(VisitResource, *lines, feed="desk")
    assert leaks() == []


def test_a_feeds_id_that_another_has_replaced():
    for code in ("secret 1", "secret 2"):
        load(
            PatientResource, "name,ssn,diagnosis", f"Ann,7,{code}", feed="ward", id="diagnosis", snapshot=True
        )
    assert (Binding.objects.filter(certain=False).count(), leaks()) == (1, [])


def test_a_feeds_id_whose_link_is_renamed(monkeypatch):
    entity = type("Changed", (linking.Entity,), {"visit": linking.Key("patient", "name")})(Visit)
    monkeypatch.setitem(registry, entity.label, entity)
    index.update(entity)
    assert errors(load(VisitResource, "name,patient,ssn", "May,Ann,secret 1", feed="ward")) == []
    Patient.objects.update(ssn="secret 2")
    for _ in range(2):
        run = load(VisitResource, "name,patient,ssn", "May,Ann,secret 2", feed="ward")
        assert outcomes(run) == {"unchanged": 1}
    assert leaks() == []


def test_a_refusal_that_quotes_a_cell():
    with pytest.raises(linking.Refused, match="secret word"):
        load(PatientResource, "secret word,x", "a,b")
    assert "secret word" in Run.objects.get().error
    assert leaks() == []


def test_an_upload_goes_once_it_is_imported(django_capture_on_commit_callbacks):
    preview = drafts.start(
        PatientResource(), [ContentFile(b"name,ssn\nAnn,secret 1\n", "a.csv")], None, "", {}
    )
    drafts.take_sample(preview)
    assert Draft.objects.get().sample["values"][1] == ["secret 1"]
    assert leaks() == []
    drafts.preview(preview, drafts.Options(set={"diagnosis": "secret flu"}), ["name", "ssn"], {})
    preview.refresh_from_db()
    execute(preview)
    run, _ = drafts.confirm(preview, drafts.token(preview))
    upload = Source.objects.get(run=run).upload
    with django_capture_on_commit_callbacks(execute=True):
        execute(run)
    assert stored(Patient, "ssn") == ["secret 1"]
    assert not upload.storage.exists(upload.name)
    assert leaks() == []


def test_an_upload_goes_when_its_import_fails(django_capture_on_commit_callbacks):
    preview = drafts.start(
        PatientResource(), [ContentFile(b"name,ssn\nAnn,secret 1\n", "a.csv")], None, "", {}
    )
    execute(preview)
    run, _ = drafts.confirm(preview, drafts.token(preview))
    upload = Source.objects.get(run=run).upload

    def fail(stage, share):
        raise linking.Refused("No.")

    with django_capture_on_commit_callbacks(execute=True), pytest.raises(linking.Refused):
        execute(run, progress=fail)
    run.refresh_from_db()
    assert (run.state, upload.storage.exists(upload.name), drafts.may_reopen(run)) == ("failed", False, False)


def test_an_old_secret_key_still_opens_the_journal(settings):
    run, old = load(PatientResource, "name", "Ann"), settings.SECRET_KEY
    settings.SECRET_KEY = "another"
    with pytest.raises(linking.Refused, match="SECRET_KEY_FALLBACKS"):
        unseal(JournalPage.objects.get().entries)
    settings.SECRET_KEY_FALLBACKS = [old]
    assert undo_import(run).deleted == {"packagesapp.Patient": 1}


def test_a_field_of_the_sites_own_is_known_by_what_it_stores():
    class Scrambled(models.TextField):
        def get_prep_value(self, value):
            return value[::-1]

        def from_db_value(self, value, expression, connection):
            return value[::-1]

    Scrambled.__module__ = "shop.fields"
    fields = [Scrambled(), LowerField(), CountryField(), PhoneNumberField(), models.JSONField()]
    assert list(map(is_encrypted, fields)) == [True, False, False, False, False]


def test_import_id_fields_cannot_name_one():
    with pytest.raises(linking.Refused, match="encrypted 'ssn'"):
        load(resource(Patient, meta={"import_id_fields": ["ssn"]}), "name,ssn", "Ann,1")


def test_renaming_a_field_and_pruning_keep_the_seal():
    load(PatientResource, HEADER, "Ann,secret 1,secret flu,", feed="ward")
    Patient.objects.bulk_create(Patient(name="Bo", ssn="secret 2") for _ in range(2))
    load(PatientResource, HEADER, "Bob,secret 2,secret cold,")
    review.answer(Question.objects.get().pk, "create")
    prune_imports(timezone.now() + timedelta(1))
    rename_field("packagesapp.patient", Patient._meta.get_field("ssn"), "ssn", "number")
    assert leaks() == []
    assert Answer.objects.get().values["number"] == "secret 2"
    ann = Patient.objects.get(name="Ann").pk
    assert bindings.feed_ids(entity_for(Patient), [ann])[ann][0].gives["number"] == "secret 1"


def remembered_digests():
    """Stores each kind, and takes it all back. Returns what someone who reads the database would see."""
    with transaction.atomic():
        load(PatientResource, HEADER, "Ann,secret 1,flu,", "Bo,secret 2,cold,", feed="ward")
        load(PatientResource, HEADER, ",,,7", "Cy,secret 3,flu,", "Cy,secret 3,cold,")
        load(VisitResource, "name,patient,ssn", "Monday,Ann,secret 1", feed="desk")
        ann, bo = Patient.objects.order_by("pk")[:2]
        merging.merge(Patient, ann, [bo], takes=dict.fromkeys(["name", "ssn", "diagnosis"], ann.pk))
        tables = "keyentry alias binding passedover question".split()  # noqa: SIM905
        tables = [*(f"linking_{name}" for name in tables), "importer_heldrow"]
        text = str([db.execute(f"SELECT t::text FROM {table} AS t") for table in tables]).replace("-", "")
        found = set(re.findall(r"\b[0-9a-f]{32}\b", text)) | set(stored(Binding, "cells")) - {None}
        transaction.set_rollback(True)
    return found


def test_no_stored_digest_can_be_made_without_the_key(monkeypatch):
    ours = remembered_digests()
    assert len(ours & remembered_digests()) > 15
    monkeypatch.setattr(keyset, "_digest_keys", dict.fromkeys(keyset._digest_keys, b"a guess"))
    assert ours & remembered_digests() == set()


def test_a_feeds_ids_outlast_getting_a_key_and_a_new_secret(settings, monkeypatch):
    def rename(name):
        monkeypatch.setattr(keyset, "_digest_keys", {})  # as in a new process
        return outcomes(load(PatientResource, "name,salary", f"{name},7", feed="pay", id="salary"))

    DigestKey.objects.all().delete()
    assert rename("Ann") == {"created": 1}
    plain = stored(Binding, "digest")
    after_migrate("default")
    assert stored(Binding, "digest") != plain
    assert rename("Bea") == {"updated": 1}
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "another", [settings.SECRET_KEY]
    after_migrate("default")
    assert rename("Cleo") == {"updated": 1}


def test_a_join_of_look_alikes():
    topic = {
        "cover": Cover.VALUE,
        "values": {"ssn": "secret 1"},
        "keys": ["ssn"],
        "anchor": "0" * 32,
        "content": "",
    }
    question = review.join(
        entity_for(Patient), "", [topic | {BY_LINK: True}], name="secret 1", other_name="secret 2"
    )
    assert leaks() == []
    assert wording.name_of(Answer.objects.get(question=question)) == "secret 1 or secret 2"
