"""Where links disagree about a record, only those of the rows that are stored give it values."""

import random
from collections import Counter
from functools import partial

import pytest
from django.core.files import File
from django.db import connection

from importer import Feed, Link, Options, runs
from importer.crm.models import Company, Contact
from importer.models import HeldRow
from linking import review
from linking.models import FirstNames, Question
from tests.importer.undo.support import answer, undo
from tests.imports import csv_file, load, outcomes, stored
from tests.orderapp.imports import HEADER, Lines, resource
from tests.orderapp.models import Article, Buyer, Desk, Employee, Sale


def contacts(name, feed=None, **link):
    company = Link(website="company", city="seat", phone="tel", **link)
    return resource(name, Contact, "email first_name company", feed, company=company, __module__=__name__)


Filling, Updating = contacts("Filling"), contacts("Updating", on_existing="update")
Fed = contacts("Fed", Feed("fed"), on_existing="update")
any_link = pytest.mark.parametrize("kind", [Filling, Updating, Fed])


@pytest.fixture(autouse=True, params=[1, 100])
def twin(request, settings, db):
    """A row for ``twin`` is held."""
    settings.IMPORTER_CHUNK_SIZE = request.param
    return Contact.objects.bulk_create(Contact(email="twin@x.example") for _ in range(2))[0]


def seats(kind, *rows, **options):
    """Each row is a contact's name, the city of Acme, and perhaps its phone."""
    lines = ("{}@x.example,A,acme.example,{},{}".format(*row.split(), "") for row in rows)
    return load(kind, "email,first_name,company,seat,tel", *lines, **options)


def assert_stays(city, *file, **options):
    assert stored(Company, "city") == [city]
    run = seats(*file, **options)
    assert (run.created, run.updated, run.held, stored(Company, "city")) == (0, 0, 0, [city])


@any_link
@pytest.mark.parametrize(("action", "city"), [("discard", "Oslo"), ("record", "Rome")])
@pytest.mark.parametrize(("policy", "step"), [("last", 1), ("city=first", -1)])
def test_a_held_rows_value_wins_only_once_the_row_is_stored(kind, action, city, policy, step, twin):
    rows = ["jo Oslo", "twin Rome"][::step]
    run = seats(kind, *rows, on_duplicate=policy)
    assert (outcomes(run), stored(Company, "city")) == ({"created": 1, "held": 1}, ["Oslo"])
    answer(action, twin)
    assert_stays(city, kind, *rows, on_duplicate=policy)


@pytest.mark.parametrize("kind", [Filling, Updating])
def test_a_released_winner_leaves_an_edit_alone(kind, twin):
    seats(kind, "jo Oslo", "twin Rome", on_duplicate="last")
    Company.objects.update(city="Bergen")
    answer("record", twin)
    assert stored(Company, "city") == ["Bergen"]


def test_an_undo_takes_back_both_values(twin):
    Company.objects.create(website="acme.example")
    run = seats(Filling, "jo Oslo", "twin Rome", on_duplicate="last")
    answer("record", twin)
    assert (undo(run), stored(Company, "city")) == ([], [""])


@pytest.mark.parametrize("kind", [Updating, Fed])
def test_a_released_loser_does_not_replace_a_winner_that_was_stored_already(kind, twin):
    Company.objects.create(website="acme.example", city="Oslo")
    seats(kind, "jo Oslo", "twin Rome", on_duplicate="first")
    answer("record", twin)
    assert_stays("Oslo", kind, "jo Oslo", "twin Rome", on_duplicate="first")


@any_link
def test_a_released_loser_gives_its_values_if_the_database_refused_the_winner(kind, twin):
    Company.objects.create(website="acme.example")
    connection.check_constraints()  # no table with pending checks can be altered
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE crm_contact ADD CHECK (email <> 'jo@x.example')")
    seats(kind, "jo Oslo 1", "twin Oslo 2", on_duplicate="first")
    answer("record", twin)
    assert stored(Company, "city", "phone") == [("Oslo", "2")]


@any_link
def test_a_released_loser_does_not_fill_what_an_edit_has_emptied(kind, twin):
    seats(kind, "jo Oslo", "twin Rome", on_duplicate="first")
    Company.objects.update(city="")
    answer("record", twin)
    assert stored(Company, "city") == [""]


@any_link
def test_ranks_that_were_stored_as_wins_and_losses_still_count(kind, twin):
    pair, _ = Contact.objects.bulk_create(Contact(email="pair@x.example") for _ in range(2))
    seats(kind, "jo Oslo", "twin Bern", "pair Rome", on_duplicate="last")
    for row in HeldRow.objects.all():
        row.ties["@wins"] = dict.fromkeys(row.ties["@wins"], row.number == 4)
        row.save()
    for contact, city in ((twin, "Oslo"), (pair, "Rome")):
        answer("record", contact)
        assert stored(Company, "city") == [city]


@any_link
@pytest.mark.parametrize(("action", "city"), [("discard", "Rome"), ("record", "Oslo")])
def test_a_held_row_moves_up_a_value_that_it_repeats_once_it_is_stored(kind, action, city, twin):
    rows = "jo Oslo", "al Rome", "twin Oslo"
    seats(kind, *rows, on_duplicate="last")
    assert stored(Company, "city") == ["Rome"]
    answer(action, twin)
    assert_stays(city, kind, *rows, on_duplicate="last")


@any_link
@pytest.mark.parametrize("policy", ["last", "newest:seen"])
def test_a_released_row_does_not_win_by_another_held_row_with_its_value(kind, policy, twin):
    Contact.objects.bulk_create(Contact(email="pair@x.example") for _ in range(2))
    rows = enumerate([("twin", "Oslo"), ("jo", "Rome"), ("pair", "Oslo")], 1)
    lines = (f"{name}@x.example,acme.example,{city},2026-01-0{day}" for day, (name, city) in rows)
    load(kind, "email,company,seat,seen", *lines, on_duplicate=policy)
    answer("record", twin)
    assert stored(Company, "city") == ["Rome"]
    answer("record", Contact.objects.filter(email="pair@x.example").first())
    assert stored(Company, "city") == ["Oslo"]


@any_link
@pytest.mark.parametrize("seed", [21, 23, 40, 57, 62, 151])
def test_the_best_stored_row_wins_in_any_order_of_answers(kind, seed):
    rng = random.Random(seed)
    days = rng.sample(range(1, 9), rng.randint(2, 5))
    rows = {f"p{day}@x.example": (rng.choice(["Oslo", "Rome", "Bern", "Ipoh"]), day) for day in days}
    held = rng.sample(list(rows), rng.randint(2, len(rows)))
    Contact.objects.bulk_create(Contact(email=email) for email in held * 2)
    if rng.random() < 0.3:
        Company.objects.create(website="acme.example")
    options, rank = rng.choice(
        [
            ({"on_duplicate": "last"}, days.index),
            ({"on_duplicate": "city=first"}, days[::-1].index),
            ({"on_duplicate": "newest:seen"}, int),
            ({"on_duplicate": "last", "sort": "seen:desc"}, int.__neg__),
        ]
    )
    lines = [f"{email},acme.example,{city},2026-01-0{day}" for email, (city, day) in rows.items()]
    load(kind, "email,company,seat,seen", *lines, **options)
    kept = [row for email, row in rows.items() if email not in held]
    for email in held:
        if rng.random() < 0.2:
            load(kind, "email,company,seat,seen", *lines, **options)
        question = review.open_questions().get(held_rows__cells__contains=email)
        if rng.random() < 0.3:
            review.answer(question.pk, "discard")
            continue
        review.answer(question.pk, "record", record=Contact.objects.filter(email=email).first().pk)
        kept.append(rows[email])
        assert stored(Company, "city") == [max(kept, key=lambda row: rank(row[1]))[0]]
    cities = stored(Company, "city")
    run = load(kind, "email,company,seat,seen", *lines, **options)
    assert (run.created, run.updated, run.held, stored(Company, "city")) == (0, 0, 0, cities)


@pytest.mark.parametrize(
    ("policy", "outcome", "city"), [("last", "updated", "Rome"), ("merge", "held", "Oslo")]
)
def test_a_row_is_heeded_if_its_record_is_created_during_the_run(policy, outcome, city, settings):
    settings.IMPORTER_CHUNK_SIZE = 1
    Contact.objects.create(email="jo@x.example")
    lines = "email,company,seat", "jo@x.example,acme.example,Oslo", "al@x.example,acme.example,Rome"
    run = runs.create_run(Updating(), Options(on_new="skip", on_duplicate=[policy]), ["rows.csv"])
    run.sources.get().upload.save("rows.csv", File(csv_file(lines)))

    def add_al(stage, share):
        if stage == "writing":
            Contact.objects.get_or_create(email="al@x.example")

    runs.execute(run, progress=add_al)
    assert (outcomes(run), stored(Company, "city")) == (Counter(["updated", outcome]), [city])


@pytest.mark.parametrize("kind", [Updating, Fed])
@pytest.mark.parametrize(
    ("first", "second", "city"),
    [
        (["jo Oslo", "twin Rome"], ["twin Rome", "al Bern"], "Bern"),
        (["twin Rome", "jo Oslo"], ["al Bern", "twin Rome"], "Rome"),
        (["twin Rome", "jo Oslo"], ["twin Rome"], "Rome"),
    ],
)
def test_a_row_that_is_held_again_is_ranked_in_the_later_file(kind, first, second, city, twin):
    for rows in (first, second):
        seats(kind, *rows, on_duplicate="last")
    answer("record", twin)
    assert_stays(city, kind, *second, on_duplicate="last")


@any_link
def test_a_held_winner_outlasts_the_same_file(kind, twin):
    for _ in range(2):
        seats(kind, "jo Oslo", "twin Rome", on_duplicate="last")
    answer("record", twin)
    assert stored(Company, "city") == ["Rome"]


def test_a_held_winner_is_noted_under_its_fields_first_name(twin):
    FirstNames.objects.create(entity="crm.company", label="crm.company", fields={"city": "town"})
    seats(Filling, "jo Oslo", "twin Rome", on_duplicate="last")
    assert "city" not in str(HeldRow.objects.get().ties)
    answer("record", twin)
    assert stored(Company, "city") == ["Rome"]


def test_a_row_is_heeded_if_skip_row_picks_the_one_that_it_disagrees_with():
    def skip_row(self, instance, original, row, import_validation_errors=None):
        return row["first_name"] == "skip"

    skipping = type(Updating)("Skipping", (Updating,), {"skip_row": skip_row})
    rows = "jo@x.example,Jo,acme.example,Oslo", "al@x.example,Al,acme.example,Rome", "al@x.example,skip,,"
    load(skipping, "email,first_name,company,seat", *rows, on_duplicate="city=last")
    assert stored(Company, "city") == ["Rome"]


def test_rows_are_heeded_whose_records_a_hook_has_just_created():
    def before_import_row(self, row, **kwargs):
        Contact.objects.get_or_create(email=row["email"])

    creating = type(Updating)("Creating", (Updating,), {"before_import_row": before_import_row})
    assert outcomes(seats(creating, "jo Oslo", "al Rome", on_new="reject")) == {"held": 2}


def test_a_skipped_row_neither_wins_nor_holds_others():
    Contact.objects.create(email="old@x.example")
    rows = "jo Oslo 1", "al Rome 1", "old Bern 2"
    options = {"on_existing": "skip", "on_duplicate": "city=last"}
    for dry_run in (True, False):
        assert outcomes(seats(Filling, *rows, dry_run=dry_run, **options)) == {"created": 2, "skipped": 1}
    assert stored(Company, "city", "phone") == [("Rome", "1")]


def test_nor_does_a_rejected_row():
    Contact.objects.create(email="old@x.example")
    assert outcomes(seats(Filling, "old Oslo", "jo Rome", on_new="reject")) == {"updated": 1, "rejected": 1}
    assert stored(Company, "city") == ["Oslo"]


def test_without_a_policy_a_held_rows_value_is_asked_about():
    assert outcomes(seats(Filling, "jo Oslo", "twin Rome")) == {"held": 2}
    assert review.open_questions().filter(kind="conflict").count() == 1


def test_a_skipped_row_does_not_give_a_linked_record_a_weaker_key():
    desks = resource(
        "Desks", Desk, "name user", user=Link(email="email", badge="badge", on_existing="update")
    )
    Desk.objects.create(name="old")
    load(desks, "name,email,badge", "old,a@x.example,1", "new,a@x.example,2", on_existing="skip")
    assert stored(Employee, "badge") == ["2"]


def test_a_resumed_run_still_heeds_the_rows_that_it_has_stored(settings):
    settings.IMPORTER_CHUNK_SIZE = 1
    lines = "email,company,seat", "jo@x.example,acme.example,Oslo", "al@x.example,acme.example,Rome"
    run = runs.create_run(Updating(), Options(on_existing="skip", on_duplicate=["first"]), ["rows.csv"])
    run.sources.get().upload.save("rows.csv", File(csv_file(lines)))

    def stop(stage, share):
        if run.checkpoints.exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runs.execute(run, progress=stop)
    assert (run.checkpoints.count(), runs.requeue(run), runs.execute(run)) == (1, True, True)
    assert (outcomes(run), stored(Company, "city")) == ({"created": 2}, ["Oslo"])


@any_link
@pytest.mark.parametrize("seed", [101, 102, 103, 104, 113, 129])
def test_a_conflict_is_asked_once_and_heeded_in_any_order_of_answers(kind, seed):
    rng = random.Random(seed)
    cities = {
        f"{city.lower()}@x.example": city for city in ["Oslo", "Rome", "Bern", "Ipoh"][: rng.randint(2, 4)]
    }
    days = [2, 2, *rng.choices([1, 2], k=2)]
    held = rng.sample(list(cities), rng.randint(1, len(cities) - 1))
    Contact.objects.bulk_create(Contact(email=email) for email in held * 2)
    if rng.random() < 0.3:
        Company.objects.create(website="acme.example")
    lines = [f"{email},acme.example,{cities[email]},2026-01-0{days.pop(0)}" for email in cities]
    rng.shuffle(lines)
    again = partial(
        load, kind, "email,company,seat,seen", *lines, on_duplicate=rng.choice(["newest:seen", "merge"])
    )
    again()
    chosen = []
    while questions := list(review.open_questions().order_by("pk")):
        question = rng.choice(questions)
        if rng.random() < 0.15:
            again()
        elif question.kind == "conflict":
            side = rng.choice([*question.detail["fields"]["city"], None])
            chosen.append(side and side["value"])
            review.answer(question.pk, "take" if side else "separate", takes=side and {"city": side["id"]})
        elif rng.random() < 0.3:
            review.answer(question.pk, "discard")
        else:
            review.answer(question.pk, "record", record=question.candidates[0])
    [city] = chosen or stored(Company, "city")  # a discard may have left no tie
    seats = dict(Contact.objects.exclude(company=None).values_list("email", "company__city"))
    assert seats == {email: city or cities[email] for email in seats}
    run = again()
    assert (run.created, run.updated, run.held) == (0, 0, 0)


def choose(record):
    """Answer the question about its model with it. Returns the question's id."""
    question = review.open_questions().get(entity=record._meta.label_lower, kind="ambiguous")
    return review.answer(question.pk, "record", record=record.pk).answer.question_id


@any_link
@pytest.mark.parametrize("step", [1, -1])
def test_a_doubt_about_a_link_does_not_hide_its_conflict(kind, step, twin):
    acme, _ = Company.objects.bulk_create(Company(website="acme.example") for _ in range(2))
    seats(kind, "jo Oslo", "twin Rome")
    for record in (acme, twin)[::step]:
        choose(record)
    answer("take", city="3")
    assert list(Contact.objects.exclude(company=None).values_list("company__city", flat=True)) == ["Rome"] * 2


def test_a_choice_between_links_that_were_kept_separate_is_heeded():
    for name, row in (("jo", 2), ("al", 3)):
        lines = (f"{name}@x.example,{name}.example,{city}" for city in ("Oslo", "Rome"))
        load(Filling, "email,company,seat", *lines)
        answer("separate")
        answer("take", company=str(row))
    assert stored(Company, "website", "city") == [("al.example", "Rome"), ("jo.example", "Oslo")]


def test_a_row_stays_with_its_rivals_while_a_doubt_of_theirs_hides_the_conflict():
    buyer, _ = Buyer.objects.bulk_create(Buyer(code="C1") for _ in range(2))
    article, _ = Article.objects.bulk_create(Article(sku="K2") for _ in range(2))
    load(Lines, HEADER, "1,2026-01-01,C1,,,,K1,,,,1", "1,2026-01-01,C2,,,,K2,,,,1")
    choose(article)
    choose(buyer)
    answer("take", buyer="2")
    assert stored(Sale, "buyer__code") == ["C1"]


def test_a_changed_answer_is_about_its_own_rows_and_leaves_the_other_questions_open(twin):
    seats(Filling, "jo Oslo", "twin Rome")
    questions = stored(Question, "pk")
    review.reopen(asked := choose(twin))
    assert sorted(review.open_questions().values_list("pk", flat=True)) == questions
    assert review.answer(asked, "discard").rows == {"skipped": 1}


def test_a_conflict_is_asked_again_if_the_link_of_a_discarded_row_is_chosen():
    Article.objects.bulk_create(Article(sku="K3") for _ in range(2))
    load(Lines, HEADER, *(f"1,2026-01-01,C{n},,,,K{n},,,,1" for n in (1, 2, 3)))
    review.answer(review.open_questions().get(kind="ambiguous").pk, "discard")
    answer("take", buyer="4")
    assert [side["value"] for side in review.open_questions().get().detail["fields"]["buyer"]] == ["C1", "C2"]


def test_a_held_row_is_ranked_for_a_link_once_that_is_in_doubt_no_longer():
    buyer, _ = Buyer.objects.bulk_create(Buyer(code="C1") for _ in range(2))
    article, _ = Article.objects.bulk_create(Article(sku="K2") for _ in range(2))
    load(Lines, HEADER, "1,2026-01-01,C1,Al,,,K1,,,,1", "1,2026-01-02,C1,Bo,,,K2,,,,1", on_duplicate="last")
    choose(buyer)
    choose(article)
    assert stored(Sale, "buyer__name", "day__day") == [("Bo", 2)]
