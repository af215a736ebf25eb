"""An undo and an unmerge that format 1 left unfinished are finished after ``migrate``."""

import pytest

from importer.crm.models import Contact
from importer.models import Run
from importer.provenance import provenance
from importer.undo import undo_import

pytestmark = pytest.mark.usefixtures("format1")

# Merge 900 gave contact 900 the city Oslo, run 901 made it Rome, and the merge was undone.
# Run 902 changed contact 902's city and phone, run 903 its city again, and run 902 was undone.
MORE_ROWS = """
SET search_path = public;
INSERT INTO crm_contact VALUES (900, '', '', '', '', 'Rome', NULL), (902, '', '', '', '0', 'Lima', NULL);
INSERT INTO importer_run SELECT (jsonb_populate_record(run, more)).*
FROM (SELECT * FROM importer_run WHERE state = 'done' AND pruned_at IS NULL AND created > 0 LIMIT 1) AS one
JOIN importer_run AS run USING (id), jsonb_array_elements(
    '[{"id": 901}, {"id": 902, "state": "undone", "undone_at": "2024-07-05"}, {"id": 903}]'
) AS more;
INSERT INTO linking_merge VALUES (900, 'crm.contact', '', '900', '["901"]', '{}', '{"version": 1, "steps": [
    {"do": "set", "model": "crm.Contact", "row": ["900"], "old": {"city": ""}, "new": {"city": "Oslo"}}
], "pointing": {}}', '', '2024-07-01', '', '2024-07-03');
INSERT INTO importer_journalpage VALUES
(901, 'crm.contact', false, '', '["city"]', '["900"]',
 '{"files": [0], "rows": [2], "donors": {}, "after": [["Rome"]], "before": [["Oslo"]]}', '2024-07-02', 901),
(902, 'crm.contact', false, '', '["city", "phone"]', '["902"]',
 '{"files": [0], "rows": [2], "donors": {}, "after": [["Bern"], ["1"]], "before": [["Ipoh"], ["0"]]}',
 '2024-07-03', 902),
(903, 'crm.contact', false, '', '["city"]', '["902"]',
 '{"files": [0], "rows": [2], "donors": {}, "after": [["Lima"]], "before": [["Bern"]]}', '2024-07-04', 903);
INSERT INTO importer_note VALUES (902, 'kept', 0, 2, '',
    '{"model": "crm.Contact", "record": "902", "field": "city", "reason": "set since by run 903"}', 902);
"""


def test_an_undo_goes_back_past_a_merge_that_was_undone():
    assert (undo_import(901).finished, Contact.objects.get(pk=900).city) == (["merge:900"], "")


def test_only_the_field_that_was_kept_goes_back():
    Contact.objects.filter(pk=902).update(phone="1")
    assert {origin.field: origin.run for origin in provenance(Contact, 902)} == {"phone": None, "city": 903}
    assert undo_import(903).finished == ["run:902"]
    assert Contact.objects.values_list("city", "phone").get(pk=902) == ("Ipoh", "1")
    assert not Run.objects.get(pk=902).notes.exists()
