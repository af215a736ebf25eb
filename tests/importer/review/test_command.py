import pytest
from django.core.management import CommandError

from importer.crm.models import Contact
from tests.factories import CompanyFactory, ProductFactory, TagFactory
from tests.importer.undo.support import command, merge
from tests.imports import link, load, stored
from tests.undoapp.imports import Teachers
from tests.undoapp.models import Teacher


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


def test_namesakes_are_listed_with_what_tells_them_apart():
    one, other = (CompanyFactory(name="Acme", city=city, phone="555") for city in ("Oslo", "Ipoh"))
    link("Acme/")
    assert (
        f"--record {one.pk}  Acme  Oslo\n    --record {other.pk}  Acme  Ipoh\n"
        in command("review", "list")[1]
    )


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


@pytest.mark.parametrize("as_json", [False, True])
def test_a_merge_foretells_and_reports_the_rows_that_it_releases(as_json):
    first, second, *others = (ProductFactory(sku=sku, price=10) for sku in "AABBB")
    load("products", "sku,price", "A,99", "B,99")
    words = ("merge_records", "crm.Product", first.pk, second.pk)
    assert "Rows that are held" in command(*words, "--dry-run")[1]
    assert "held" not in command(*words[:2], others[0].pk, others[1].pk, "--dry-run")[1]
    if as_json:
        assert command(*words, "--json")[1]["released"] == {"rows": {"updated": 1}, "kept": []}
    else:
        assert command(*words)[1].endswith("Held rows that this has released: 1 updated.\n")


@pytest.mark.parametrize("as_json", [False, True])
def test_an_undo_reports_the_rows_that_it_releases(as_json):
    run = load("companies", "name,website", "Acme,a.example", "Acme,b.example")
    load("contacts", "email,company", "a@x.example,Acme")
    if as_json:
        assert command("undo_import", run.pk, "--json")[1]["released"]["rows"] == {"created": 1}
    else:
        assert command("undo_import", run.pk)[1].endswith("Held rows that this has released: 1 created.\n")


def test_a_dry_run_of_an_undo_foretells_the_questions_that_it_settles():
    run = load("companies", "name,website", "Acme,a.example", "Acme,b.example")
    CompanyFactory.create_batch(2, name="Tern")
    link("Acme/", "Acme/", "Tern/")
    words = ("undo_import", run.pk, "--dry-run")
    assert command(*words)[1].endswith("It would settle 1 question, and release its held rows.\n")
    assert command(*words, "--json")[1]["would_settle"] == 1
    assert (len(listed("list")), Contact.objects.count()) == (2, 0)
    assert "would" not in command(*words[:2])[1]
    assert (len(listed("list")), Contact.objects.count()) == (1, 2)


def test_a_dry_run_of_an_unmerge_foretells_the_questions_that_it_settles():
    keep, lose, _ = (CompanyFactory(name=name) for name in ("Acme", "Tern", "Acme"))
    done = merge(keep, lose)
    link("Acme/")
    words = ("unmerge", done.pk, "--dry-run")
    assert command(*words)[1].endswith("It would settle 1 question, and release its held rows.\n")
    assert command(*words, "--json")[1]["would_settle"] == 1
    assert "Held rows that this has released" in command(*words[:2])[1]


def test_a_hidden_record_is_named_but_not_offered():
    teacher = Teacher.objects.create(school="north", name="Ann")
    teacher.delete()
    load(Teachers, "name,subject", "Ann,Art", scope="north")
    assert command("review", "list")[1].splitlines()[1:] == [
        f"    {teacher.pk}  {teacher}  (Hidden: restore it first)",
        "    --create, or --record PK",
    ]
    [question] = listed("list")
    assert question["candidates"] == question["hidden"] == [str(teacher.pk)]
    Teacher._base_manager.update(deleted_at=None)
    assert command("review", "answer", question["id"], "--record", teacher.pk)[0] == 0
    assert stored(Teacher, "subject") == ["Art"]
