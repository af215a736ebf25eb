import json

import pytest
from django.core.management import call_command
from django.utils import translation
from django.utils.translation import trans_real

from importer.crm.models import Company, Product
from linking import reasons
from linking.models import StoredSuggestion
from linking.suggestions import refresh, stored_duplicates


@pytest.fixture
def german(monkeypatch):
    catalogue = trans_real.translation("de")
    monkeypatch.setattr(catalogue, "gettext", lambda text: {"same name": "Namen gleich"}.get(text, text))
    with translation.override("de"):
        yield


def test_a_stored_reason_is_translated_for_people_and_english_for_programs(companies, german, capsys):
    companies("Acme", "Acme")
    call_command("find_duplicates", "crm.Company", "--store", "--json")
    assert json.loads(capsys.readouterr().out)[0]["reasons"] == ["same name"]
    [pair] = stored_duplicates(Company)
    assert (pair.reasons, reasons.in_words(pair.reasons)) == (["same name"], ["Namen gleich"])
    assert translation.get_language() == "de"


def test_reasons_that_were_stored_as_text_still_show(companies):
    companies("Acme", "Acme")
    refresh(Company)
    StoredSuggestion.objects.update(reasons=["100% the same name"])
    assert reasons.in_words(stored_duplicates(Company).get().reasons) == ["100% the same name"]


def test_a_reason_names_its_field_and_how_many_share_the_value():
    assert reasons.load([["same_field", "vat_id", 0], ["same_phone", "", 3], ["same_address", "", -4]]) == [
        "same vat id",
        "same phone, but shared by 3 locations",
        "same address, but shared by 4 names",
    ]


def test_for_people_a_field_has_its_verbose_name():
    found = reasons.load([["different_field", "qty", 0], ["same_key", "sku", 0]])
    assert reasons.in_words(found, Product) == ["different “quantity”", "same SKU"]
