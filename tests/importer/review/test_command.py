import pytest
from django.core.management import CommandError

from importer.crm.models import Contact
from tests.factories import CompanyFactory, TagFactory
from tests.importer.undo.support import command
from tests.imports import link, load, stored


def listed(*words):
    return command("review", *words, "--json")[1]


def test_list_answer_see_and_withdraw():
    acmes = CompanyFactory.create_batch(2, name="Acme")
    link("Tern/", "Acme/", "Acme/", missing={"company": "hold"})
    first, second = listed("list")
    assert (first["kind"], first["candidates"], first["rows"]) == ("ambiguous", [a.pk for a in acmes], 2)
    assert (second["kind"], second["candidates"], second["rows"]) == ("missing", [], 1)
    assert (
        f"“Acme” matched 2 companies (2 rows)\n    --record {acmes[0].pk}  Acme"
        in command("review", "list")[1]
    )
    done = listed("answer", first["id"], "--record", acmes[1].pk, "--by", "mei")
    assert (done["record"], done["rows"]) == (acmes[1].pk, {"created": 2})
    assert [(a["question"], a["by"]) for a in listed("answers")] == [(first["id"], "mei")]
    assert listed("answers", "--scope", "other") == listed("list", "--scope", "other") == []
    assert command("review", "withdraw", first["id"])[0] == 0
    assert command("review", "answers")[1] == "No remembered answers.\n"


def test_a_conflict_is_listed_with_the_words_that_answer_it():
    load("contacts", "email,city", "a@x.example,Oslo", "a@x.example,\x1b[2JRome")
    assert "--take city=2  Oslo\n    --take city=3  \\x1b[2JRome" in command("review", "list")[1]
    assert command("review", "answer", listed("list")[0]["id"], "--take", "city=2")[0] == 0
    assert stored(Contact, "city") == ["Oslo"]


def test_rows_that_are_held_again_give_status_3():
    CompanyFactory.create_batch(2, name="Acme")
    TagFactory.create_batch(2, name="vip")
    load("contacts", "email,company,tags", "a@x.example,Acme,vip")
    assert [command("review", "answer", q["id"], "--create")[0] for q in listed("list")] == [3, 0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "required"),
        (["--create", "--discard"], "not allowed"),
        (["--take", "city"], "FIELD=ROW"),
        (["--create"], "no question"),
    ],
)
def test_wrong_answers(words, message):
    with pytest.raises(CommandError, match=message):
        command("review", "answer", 0, *words)
