import pytest
from django.db import connection, transaction
from django.db.models.signals import post_save
from django.test.utils import CaptureQueriesContext

from importer import import_file
from importer.crm.models import Company, Contact, Product, Tag
from importer.runs.summary import summarise
from linking import Refused, review
from linking.entities import entity_for
from linking.history import journal
from linking.models import Pair, Question
from tests.factories import CompanyFactory
from tests.importer.undo.support import answer
from tests.imports import crm_state, csv_file, errors, link, load, outcomes, stored

pytestmark = pytest.mark.django_db


@pytest.fixture(params=[1, 100], ids=["chunks of one", "one chunk"])
def any_chunk_size(request, settings, writer):
    settings.IMPORTER_CHUNK_SIZE = request.param


@pytest.mark.usefixtures("any_chunk_size")
class TestWhateverTheChunksAndTheWriter:
    def test_the_first_spelling_is_stored(self):
        run = link(" Acme  Corp /", "/acme.example", "ACME CORP/www.acme.example")
        assert stored(Company, "name", "website") == [("Acme  Corp", "acme.example")]
        assert run.links["company"] == {"created": 1, "matched": 0, "updated": 0, "differing": 0}

    def test_a_companys_own_site_outranks_its_social_page(self):
        link("Acme/facebook.com/acme", "Acme/acme.example")
        assert stored(Company, "website") == ["acme.example"]

    def test_a_name_that_two_new_companies_share_is_asked_about_with_both(self):
        assert outcomes(link("Index/", "Index/a.example", "Index/b.example")) == {"created": 2, "held": 1}
        assert sorted(map(int, Question.objects.get().candidates)) == stored(Company, "pk")

    def test_a_record_that_two_domains_claim_by_two_of_its_names_is_contested(self):
        load("companies", "name,email", "Old,a@old.example")
        load("companies", "name,email", "New,a@old.example")
        answer("record", Company.objects.get())
        Company.objects.update(email="")
        assert outcomes(link("Old/a.example", "New/b.example")) == {"held": 2}

    def test_rows_that_reach_one_record_by_different_keys_are_folded(self):
        CompanyFactory(name="Acme", website="acme.example")
        run = load("companies", "name,website,city", ",acme.example,Oslo", "Other,,", "Acme,,Rome")
        assert outcomes(run) == {"created": 1, "held": 2}

    def test_a_parents_own_row_outranks_the_links_spelling(self):
        run = load("companies", "name,parent", "Child,big co", "Grandchild,child", "Big Co,")
        assert outcomes(run) == {"created": 3}
        assert stored(Company, "name", "parent__name") == [
            ("Big Co", None),
            ("Child", "Big Co"),
            ("Grandchild", "Child"),
        ]

    def test_a_parent_in_the_file_is_not_missing(self):
        run = load("companies", "name,parent", "A,B", "C,Nowhere", "D,C", "B,", missing={"parent": "reject"})
        assert [number for number, *_ in errors(run)] == [3, 4]
        assert stored(Company, "name", "parent__name") == [("A", "B"), ("B", None)]

    def test_a_plain_insert_links_to_its_own_rows(self):
        load("companies", "name,parent", "A,B", "B,", "A,", on_existing="create")
        assert stored(Company, "name", "parent__name") == [("A", "B"), ("A", None), ("B", None)]

    def test_a_record_is_created_only_for_a_row_that_is_stored(self):
        run = load("contacts", "email,city,company,tags", "a@x.example,Oslo,Lost,lost", "a@x.example,Rome,,")
        assert outcomes(run) == {"held": 2}
        assert not Company.objects.exists()
        assert not Tag.objects.exists()

    def test_tags_of_repeated_rows_are_united(self):
        load("contacts", "email,tags", "a@x.example,one", "b@x.example,", "A@x.example,two | ONE")
        assert stored(Contact.tags.through, "tag__name") == ["one", "two"]

    def test_a_policy_that_picks_a_row_takes_only_its_tags(self):
        load("contacts", "email,city,tags", "a@x.example,Oslo,one", "a@x.example,,two", on_duplicate="last")
        assert stored(Contact, "city", "tags__name") == [("", "two")]

    def test_rows_without_a_key_are_found_again_in_another_order(self):
        load("contacts", "first_name,company", "X,Acme", "Y,", "X,Acme")
        run = load("contacts", "company,city,first_name", "acme,,X", "ACME,,X", ",,Y", "Acme,,X")
        assert (outcomes(run), run.keyless) == ({"unchanged": 3, "created": 1}, 4)


@pytest.mark.parametrize(
    ("choice", "counts", "companies"),
    [("create", {"created": 2}, 2), ("hold", {"created": 1, "held": 1}, 1),
     ("reject", {"created": 1, "rejected": 1}, 1), ("blank", {"created": 2}, 1)],
)  # fmt: skip
def test_missing(choice, counts, companies):
    CompanyFactory(name="Acme")
    assert outcomes(link("Acme/", "Tern/", missing={"company": choice})) == counts
    assert Company.objects.count() == companies


@pytest.mark.usefixtures("any_chunk_size")
def test_a_missing_link_that_is_left_out_is_listed_for_each_row():
    load("contacts", "email,company,tags", "a@x.example,Acme,vip")
    lines = "email,company,tags", "a@x.example,Tern,vip", "b@x.example,Tern,vip;new", "c@x.example,Acme,"
    for dry_run in (True, False, False):
        run = load("contacts", *lines, missing={"company": "blank", "tags": "blank"}, dry_run=dry_run)
        assert [(one["row"], one["message"]) for one in summarise(run)["left_out"]] == [
            (2, "company 'Tern' is not written: there is no such company"),
            (3, "company 'Tern' is not written: there is no such company"),
            (3, "tags 'new' is not written: there is no such tag"),
        ]
    assert stored(Contact, "email", "company__name") == [
        ("a@x.example", "Acme"),
        ("b@x.example", None),
        ("c@x.example", "Acme"),
    ]


def test_fill_neither_overwrites_nor_creates_what_it_will_not_link():
    load("contacts", "email,city,company", "a@x.example,Oslo,Acme")
    load("contacts", "email,city,phone,company", "a@x.example,Rome,555,Tern", on_existing="fill")
    assert stored(Contact, "city", "phone", "company__name") == [("Oslo", "555", "Acme")]
    assert Company.objects.count() == 1


def test_clear_empties_links_too_but_not_for_a_cell_that_gives_no_key():
    load("contacts", "email,company,tags", "a@x.example,Acme,vip", "b@x.example,Acme,")
    load(
        "contacts",
        "email,company,company_domain,tags",
        "a@x.example,,,",
        "b@x.example,,gmail.com,",
        blank="clear",
    )
    assert stored(Contact, "email", "company__name", "tags") == [
        ("a@x.example", None, None),
        ("b@x.example", "Acme", None),
    ]


def test_words_for_empty():
    load("products", "sku,name,qty", "A,N/A,n/a", "B,NULL,0", empty=["n/a"])
    assert stored(Product, "sku", "name", "qty") == [("A", "", None), ("B", "NULL", 0)]


def test_another_address_at_the_same_domain_is_an_update():
    load("companies", "name,email", "Acme,a@acme.example")
    load("companies", "name,email", "ACME,b@acme.example")
    assert stored(Company, "name", "email") == [("Acme", "b@acme.example")]


def test_an_old_name_is_an_alias_only_until_a_record_stores_it():
    load("companies", "name,website", "Acme,acme.example")
    load("companies", "name,website", "Apex,acme.example")
    answer("record", Company.objects.get())
    assert outcomes(load("companies", "name,city", "Acme,Oslo")) == {"updated": 1}
    assert stored(Company, "name", "city") == [("Apex", "Oslo")]
    newcomer = CompanyFactory(name="Acme")
    link("Acme/")
    assert Contact.objects.get().company == newcomer


def test_a_record_that_was_passed_over_is_noted_as_a_pair():
    pair = [CompanyFactory(name="Acme Corp", website="acme.example"), CompanyFactory(name="Acme Inc")]
    link("Acme Inc/acme.example")
    assert set(Pair.objects.values_list("left", "right").get()) == {str(company.pk) for company in pair}


def test_phone_numbers_agree_in_their_region():
    lines = ["email,phone", "a@x.example,+60 12-345 6789", "a@x.example,012-345 6789"]
    assert outcomes(load("contacts", *lines, dry_run=True)) == {"held": 2}
    assert outcomes(load("contacts", *lines, phone_region="MY")) == {"created": 1, "duplicate": 1}


def test_several_files_are_one_run_and_settled_conflicts_are_reported():
    web = csv_file(["sku,qty,name", "A,1,Bolt"], "web.csv")
    shop = csv_file(["Quantity,SKU", "9,B", "2,a"], "shop.csv")
    run = import_file("products", web, shop, on_duplicate="priority:_file=shop.csv,web.csv")
    assert stored(Product, "sku", "qty", "name") == [("B", 9, ""), ("a", 2, "Bolt")]
    [conflict] = summarise(run)["conflicts"]
    assert [(v["value"], v["kept"], v["rows"]) for v in conflict["values"]] == [
        ("1", False, [{"file": "web.csv", "row": 2}]),
        ("2", True, [{"file": "shop.csv", "row": 3}]),
    ]
    [entry] = journal.entries(entity_for(Product), [Product.objects.get(sku="a").pk])
    assert (entry.change.origin, entry.change.donors) == ((0, 2), {"qty": (1, 3)})


def test_files_of_one_name_are_told_apart():
    import_file("products", *(csv_file(["sku,qty", f"A,{qty}"], "a.csv") for qty in (1, 2)))
    review.answer(review.open_questions().get().pk, "take", takes={"qty": "a (2).csv:2"})
    assert stored(Product, "qty") == [2]


def test_a_policy_for_one_field_and_a_sort_by_a_column_that_is_not_imported():
    load("products", "sku,qty,name,rank", "A,1,Bolt,9", "A,2,,10", on_duplicate="qty=first", sort="rank:desc")
    assert stored(Product, "qty", "name") == [(2, "Bolt")]


@pytest.mark.parametrize(
    ("options", "listed"),
    [({"on_duplicate": "newest:seen"}, "sku, qty"), ({"on_duplicate": "size=last"}, "sku, name"),
     ({"on_duplicate": "best"}, "merge"), ({"missing": {"maker": "hold"}}, "none"),
     ({"map": {"qty": "size"}}, "price")],
)  # fmt: skip
def test_an_unknown_name_is_refused_with_the_valid_ones(options, listed):
    with pytest.raises(Refused, match=listed):
        load("products", "sku,qty", "A,1", **options)


def test_atomic_keeps_the_report_but_no_record_or_question():
    before = crm_state()
    run = link("Index/", "Index/a.example", "Index/b.example", atomic=True)
    assert (run.state, run.rolled_back, run.held) == ("failed", True, 1)
    assert summarise(run)["would_ask"] == ["“Index” matched 2 companies"]
    assert crm_state() == before
    assert not Question.objects.exists()


@pytest.mark.parametrize("dry_run", [False, True])
def test_queries_grow_with_chunks_not_rows(dry_run):
    lines = [f"c{n}@x.example,Firm {n % 50},firm{n % 50}.example,t{n % 7}" for n in range(10_000)]
    for _ in range(2):
        with CaptureQueriesContext(connection) as queries:
            run = load("contacts", "email,company,company_domain,tags", *lines, dry_run=dry_run)
        assert len(queries) < 120
        assert sum(run.links["company"].values()) == 50


def test_the_writer_has_no_say_in_the_spelling(writer):
    lines = ["email,company,company_domain", "a@x.example,Acme,a.example", ",ACME,", "a@x.example,,a.example"]
    load("contacts", *lines, on_duplicate="last")
    assert stored(Company, "name") == ["Acme"]


def test_a_rejected_rows_on_commit_callback_is_dropped(django_capture_on_commit_callbacks):
    def receiver(instance, **kwargs):
        transaction.on_commit(lambda: called.append(instance.sku))
        if instance.sku == "B":
            raise ValueError("no")

    called = []
    post_save.connect(receiver, Product)
    try:
        with django_capture_on_commit_callbacks(execute=True):
            assert outcomes(load("products", "sku", "A", "B", "C")) == {"created": 2, "rejected": 1}
    finally:
        post_save.disconnect(receiver, Product)
    assert called == stored(Product, "sku") == ["A", "C"]


def test_a_preview_names_each_new_record_as_it_will_be_stored():
    pairs = ((f"c{n}@x.example,Firm {n},f{n}.example", f"c{n}@x.example,FIRM {n},") for n in range(20))
    lines = ("email,company,company_domain", *(line for pair in pairs for line in pair))
    preview = load("contacts", *lines, dry_run=True)
    load("contacts", *lines)
    foreseen = sorted(note.data["name"].partition(" / ")[0] for note in preview.notes.filter(kind="link"))
    assert (len(foreseen), foreseen) == (20, sorted(stored(Company, "name")))
