"""A preview says what its run then does."""

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import BooleanField, CheckConstraint, F, Func, Q
from django.test.utils import CaptureQueriesContext
from django.utils.translation import gettext_lazy

from importer import Feed, Link
from tests.imports import errors, foreseen, load, outcomes, stored
from tests.mergeapp.models import Academy, Club
from tests.oddapp.models import Book, Client, Credit, Fare, Part, Party, Shelf, Ticket
from tests.orderapp.imports import Articles, Payroll, resource
from tests.orderapp.models import Desk, Employee, Sale

pytestmark = pytest.mark.django_db

IN_USE = "It cannot change while books point at its old value."


@pytest.fixture(params=[1, 100], ids=["chunks of one", "one chunk"], autouse=True)
def size(request, settings):
    settings.IMPORTER_CHUNK_SIZE = request.param


def rejected(run):
    return [(row, column) for row, column, _ in errors(run)]


def has_left(resource, row, instance):
    return row["left"] == "y"


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


class TestAValueThatIsPointedAt:
    @pytest.fixture
    def shelves(self):
        return [Shelf.objects.create(label=label) for label in "AB"]

    def test_cannot_change(self, shelves):
        used, free = shelves
        Book.objects.create(isbn="1", shelf=used)
        run = foreseen(resource("Shelves", Shelf, "id label"), "id,label", f"{used.pk},C", f"{free.pk},D")
        assert (errors(run), stored(Shelf, "label")) == ([(2, "label", IN_USE)], ["A", "D"])

    def test_can_change_if_the_database_follows(self, shelves):
        constraints = connection.introspection.get_constraints(connection.cursor(), "oddapp_book")
        [name] = (n for n, one in constraints.items() if one["foreign_key"] == ("oddapp_shelf", "label"))
        sql(
            f"ALTER TABLE oddapp_book DROP CONSTRAINT {name},"
            " ADD FOREIGN KEY (shelf_id) REFERENCES oddapp_shelf (label) ON UPDATE CASCADE"
        )
        Book.objects.create(isbn="1", shelf=shelves[0])
        foreseen(resource("Shelves", Shelf, "id label"), "id,label", f"{shelves[0].pk},C")
        assert stored(Book, "shelf") == ["C"]

    def test_cannot_be_changed_by_a_link(self, shelves):
        Book.objects.create(isbn="1", shelf=shelves[0])
        kind = resource("Books", Book, "isbn shelf", shelf=Link(pk="id", label="label", on_existing="update"))
        run = foreseen(kind, "isbn,id,label", f"2,{shelves[0].pk},C", f"3,{shelves[1].pk},B")
        assert (errors(run), stored(Shelf, "label")) == ([(2, "label", IN_USE)], ["A", "B"])


def credited(*books, **options):
    book = Link(isbn="isbn", barcode="barcode", pages="pages", **options)
    kind = resource("Credits", Credit, "book writer role", book=book, writer=Link(email="by"))
    rows = (f"{cells},{n}@mail.example,author" for n, cells in enumerate(books))
    return foreseen(kind, "isbn,barcode,pages,by,role", *rows)


def test_of_two_new_linked_records_the_first_gets_a_unique_value():
    run = credited("1,7,", "2,7,", "1,7,", "3,8,")
    assert (rejected(run), stored(Book, "isbn")) == ([(3, "barcode")], ["1", "3"])


def test_the_link_of_a_rejected_row_takes_no_value():
    run = credited("1,7,9000", "2,7,")
    assert (rejected(run), stored(Book, "isbn", "barcode")) == ([(2, "pages")], [("2", "7")])


@pytest.mark.parametrize(("way", "before"), [("fill", None), ("update", "5")])
def test_a_link_cannot_write_a_taken_value_to_a_stored_record(way, before):
    Book.objects.bulk_create([Book(isbn="1", barcode="7"), Book(isbn="2", barcode=before), Book(isbn="3")])
    run = credited("2,7,", "3,,9000", on_existing=way)
    assert rejected(run) == [(2, "barcode"), (3, "pages")]


def test_a_multi_table_child_shares_its_parents_index_with_a_link():
    kind = resource("Academies", Academy, "name code parent", parent=Link(name="club", code="club_code"))
    run = foreseen(kind, "name,code,club,club_code", "A,1,B,2", "C,2,B,2", "D,3,E,1", "F,4,G,5")
    assert ([row for row, _ in rejected(run)], stored(Club, "code")) == ([3, 4], list("1245"))


def test_a_new_record_needs_a_field_that_the_resource_lacks():
    run = foreseen(resource("Sales", Sale, "number"), "number", "1")
    assert [message for *_, message in errors(run)] == ["A sale needs a value for day."]


def test_a_path_may_repeat_a_unique_name():
    sql("CREATE UNIQUE INDEX ON orderapp_shelf (name)")
    run = foreseen(Articles, "sku,shelf", "1,Music > Rock", "2,Geology > Rock", "3,Music > Jazz")
    assert [row for row, _ in rejected(run)] == [3]


def test_a_linked_records_clean_has_its_say(monkeypatch):
    def clean(party):
        if party.city == "Nowhere":
            raise ValidationError("No such place.")

    monkeypatch.setattr(Party, "clean", clean)
    kind = resource("Tickets", Ticket, "code agent", agent=Link(name="agent", city="city"))
    run = foreseen(kind, "code,agent,city", "T-1,Al,Nowhere", "T-2,Bo,Atlantis", "T-3,Cy,Oslo")
    assert [message for *_, message in errors(run)] == ["No such place.", "It has sunk."]


def test_a_linked_records_clean_may_make_its_value_unique(monkeypatch):
    monkeypatch.setattr(Book, "clean", lambda book: setattr(book, "barcode", book.barcode + book.isbn))
    credited("1,7,", "2,7,")
    assert stored(Book, "barcode") == ["71", "72"]


class TestALinkedRecordIsCleanedAsInTheRun:
    desks = resource("Desks", Desk, "name user", user=Link(email="email", name="who", phone="phone"))
    staff = resource("Staff", Employee, "email name manager", manager=Link(email="boss"))

    @pytest.fixture
    def cleaned(self, monkeypatch):
        def clean(employee):
            seen.append(employee.email)
            if not employee.name:
                raise ValidationError("Who is it?")

        seen = []
        monkeypatch.setattr(Employee, "clean", clean)
        return seen

    def test_if_it_is_of_the_rows_own_model(self, cleaned):
        run = foreseen(self.staff, "email,name,boss", "al@x.example,Al,bo@x.example")
        assert (outcomes(run), stored(Employee, "email")) == ({"rejected": 1}, [])

    def test_not_again_if_a_row_creates_it(self, cleaned):
        rows = "al@x.example,Al,bo@x.example", "bo@x.example,Bo,"
        load(self.staff, "email,name,boss", *rows, dry_run=True)
        assert sorted(cleaned) == ["al@x.example", "bo@x.example"]

    def test_once_for_all_its_links(self, cleaned, settings):
        settings.IMPORTER_CHUNK_SIZE = 100
        foreseen(self.desks, "name,email,who,phone", "1,al@x.example,Al,", "2,al@x.example,,5")
        assert cleaned == ["al@x.example"] * 2

    def test_with_what_earlier_rows_have_filled_in(self, cleaned):
        Employee.objects.create(email="al@x.example")
        run = foreseen(self.desks, "name,email,who,phone", "1,al@x.example,Al,", "2,al@x.example,,5")
        assert outcomes(run) == {"created": 2}

    def test_not_by_a_proxy_if_it_is_stored(self, monkeypatch):
        Client.objects.create(name="Al")
        monkeypatch.setattr(Client, "clean", lambda client: 1 / 0)
        kind = resource("Tickets", Ticket, "code client", client=Link(name="client", city="city"))
        assert rejected(foreseen(kind, "code,client,city", "T-1,Al,Oslo", "T-2,Bo,Oslo")) == [(3, "")]


def test_a_record_that_a_row_creates_takes_none_of_a_links_defaults():
    sql("CREATE UNIQUE INDEX ON orderapp_employee (phone) WHERE phone <> ''")
    kind = resource("Staff", Employee, "badge manager", manager=Link(badge="boss", defaults={"phone": "0"}))
    assert outcomes(foreseen(kind, "badge,boss", "1,", "2,1", "3,4")) == {"created": 3}


class TestDefaultsThatNameAMissingRecord:
    def test_reject_the_rows_whose_link_would_create(self):
        Book.objects.create(isbn="1")
        assert [row for row, _ in rejected(credited("1,,5", "2,,", "2,,", defaults={"cover": 999}))] == [3, 4]

    def test_are_fine_once_it_is_there(self):
        Shelf.objects.create(label="A")
        assert outcomes(credited("1,,", defaults={"shelf": "A"})) == {"created": 1}

    def test_give_way_to_a_cell(self):
        book = Link(isbn="isbn", shelf=Link(pk="shelf"), defaults={"shelf": "Z"})
        kind = resource("Credits", Credit, "book writer role", book=book, writer=Link(email="by"))
        rows = f"1,{Shelf.objects.create(label='A').pk},a@x.example,author", "2,,a@x.example,author"
        assert [row for row, _ in rejected(foreseen(kind, "isbn,shelf,by,role", *rows))] == [3]


def test_indexes_are_read_once_for_a_run():
    kind = resource("Credits", Credit, "book writer role", book=Link(isbn="isbn"), writer=Link(email="by"))
    with CaptureQueriesContext(connection) as queries:
        load(kind, "isbn,by,role", *(f"{n},{n}@mail.example,author" for n in range(5)), dry_run=True)
    assert sum("indisunique" in query["sql"] for query in queries) == 3


class TestCheckConstraints:
    @pytest.fixture
    def constrain(self, monkeypatch):
        def add(model, name, condition):
            rule = CheckConstraint(condition=condition, name=name)
            with connection.schema_editor() as editor:
                editor.add_constraint(model, rule)
            monkeypatch.setattr(model._meta, "constraints", [*model._meta.constraints, rule])

        return add

    @pytest.mark.parametrize("is_linked", [True, False])
    def test_cost_no_query_for_each_record(self, constrain, settings, is_linked):
        settings.IMPORTER_CHUNK_SIZE = 100
        constrain(Book, "odd_book_isbn", ~Q(isbn__startswith="x"))
        links = {"book": Link(isbn="isbn", pages="pages"), "writer": Link(email="by")}
        kind = resource("Books", Book, "isbn pages")
        kind = resource("Credits", Credit, "book writer role", **links) if is_linked else kind

        def queries(count):
            rows = (f"{isbn}{n},{pages},a@x.example,author" for n in range(count) for isbn, pages in cells)
            with CaptureQueriesContext(connection) as made:
                run = load(kind, "isbn,pages,by,role", *rows, dry_run=True)
            assert outcomes(run) == {"created": count, "rejected": 2 * count}
            return len(made)

        cells = ("a", 5), ("b", 9000), ("x", 5)
        queries(1)  # what is read once in a process
        assert queries(2) == queries(30)

    def test_are_tried_in_the_order_of_their_names(self, constrain):
        constrain(Book, "odd_book_isbn", ~Q(isbn="x"))
        assert rejected(credited("x,,9000")) == [(2, "isbn")]

    def test_see_what_the_database_fills_in(self, constrain):
        constrain(Part, "odd_part_stock", Q(place__lt=F("stock")))
        constrain(Part, "odd_part_code", ~Q(upper_code="X"))
        run = foreseen(resource("Parts", Part, "code place"), "code,place", "a,6", "b,7", "x,1", "c,")
        assert [row for row, _ in rejected(run)] == [3, 4]

    def test_that_fail_on_one_record_still_judge_the_others(self, constrain):
        constrain(Part, "odd_part_share", Q(stock__lt=100 / F("place")))
        run = load(resource("Parts", Part, "code place"), "code,place", "a,0", "b,50", "c,1", dry_run=True)
        assert (3, "stock, place") in rejected(run)
        assert run.created

    @pytest.mark.parametrize("error", ["raise_exception", "check_violation"])
    def test_whose_function_raises_still_judge_the_others(self, constrain, error):
        body = f"BEGIN IF $1 = 'a' THEN RAISE {error}; END IF; RETURN $1 <> 'b'; END"
        sql(f"CREATE FUNCTION is_isbn(text) RETURNS bool AS $$ {body} $$ LANGUAGE plpgsql")
        constrain(Book, "odd_book_isbn", Q(Func("isbn", function="is_isbn", output_field=BooleanField())))
        run = load(resource("Books", Book, "isbn"), "isbn", "a", "b", "c", dry_run=True)
        assert (3, "isbn") in rejected(run)
        assert run.created

    def test_may_use_a_column_that_has_no_field(self):
        sql(
            "ALTER TABLE oddapp_book ADD sheets int, DROP CONSTRAINT odd_book_pages,"
            " ADD CONSTRAINT odd_book_pages CHECK (coalesce(sheets, pages) < 5000)"
        )
        assert foreseen(resource("Books", Book, "isbn pages"), "isbn,pages", "1,5", "2,9000").rejected == 1

    def test_judge_a_lazy_text_that_a_hook_sets(self, constrain):
        def name(resource, book, row, **kwargs):
            book.title = gettext_lazy("Untitled")

        constrain(Book, "odd_book_title", ~Q(title=""))
        assert foreseen(resource("Books", Book, "isbn", before_save_instance=name), "isbn", "1").created == 1


class TestNullsThatAreNotDistinct:
    @pytest.fixture(autouse=True)
    def unique(self):
        sql("CREATE UNIQUE INDEX ON oddapp_book (title, pages) NULLS NOT DISTINCT")

    @pytest.mark.parametrize("fields", ["isbn title", "isbn title pages"])
    def test_clash_among_rows_and_with_records(self, fields):
        Book.objects.create(isbn="0", title="Old")
        run = foreseen(resource("Books", Book, fields), "isbn,title,pages", "1,A,", "2,A,", "3,Old,", "4,B,")
        assert [row for row, _ in rejected(run)] == [3, 4]

    def test_clash_among_linked_records(self):
        assert [row for row, _ in rejected(credited("1,,", "2,,", "3,,5", "4,,5"))] == [3, 5]

    def test_clash_beside_a_new_record(self):
        sql("CREATE UNIQUE INDEX ON oddapp_book (publisher_id, price) NULLS NOT DISTINCT")
        kind = resource("Books", Book, "isbn title publisher", publisher=Link(name="by"))
        run = foreseen(kind, "isbn,title,by", "1,A,Tern", "2,B,Tern", "3,C,Wren", "4,D,")
        assert [row for row, _ in rejected(run)] == [3]

    def test_may_be_freed_by_a_later_row(self):
        Book.objects.create(isbn="0")
        foreseen(resource("Books", Book, "isbn pages"), "isbn,pages", "1,", "0,5")
        assert stored(Book, "isbn", "pages") == [("0", 5), ("1", None)]

    def test_may_be_replaced_by_clean(self, monkeypatch):
        Book.objects.create(isbn="0")
        monkeypatch.setattr(Book, "clean", lambda book: setattr(book, "pages", int(book.isbn)))
        run = foreseen(resource("Books", Book, "isbn title pages"), "isbn,title,pages", "1,,", "2,,")
        assert outcomes(run) == {"created": 2}


class TestABlankUniqueText:
    @pytest.fixture(autouse=True)
    def unique(self):
        sql("CREATE UNIQUE INDEX ON orderapp_employee (phone)")

    @pytest.mark.parametrize("fields", ["badge", "badge phone"])
    def test_is_one_value(self, fields):
        run = foreseen(resource("Staff", Employee, fields), "badge,phone", "1,", "2,")
        assert outcomes(run) == {"created": 1, "rejected": 1}

    def test_may_be_freed_by_a_later_row(self):
        Employee.objects.create(badge="1")
        foreseen(resource("Staff", Employee, "badge phone"), "badge,phone", "2,", "1,100")
        assert stored(Employee, "badge", "phone") == [("1", "100"), ("2", "")]

    def test_may_be_replaced_by_a_trigger(self):
        sql(
            "CREATE FUNCTION dial() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN NEW.phone = NEW.badge; RETURN NEW; END';"
            "CREATE TRIGGER dial BEFORE INSERT ON orderapp_employee FOR EACH ROW EXECUTE FUNCTION dial()"
        )
        assert outcomes(foreseen(resource("Staff", Employee, "badge"), "badge", "1", "2")) == {"created": 2}


def test_two_indexes_on_the_same_fields_are_kept_apart():
    sql("CREATE UNIQUE INDEX ON oddapp_book (lower(title)) WHERE binding = 'p'")
    run = foreseen(resource("Books", Book, "isbn title binding"), "isbn,title,binding", "1,A,h", "2,A,p")
    assert outcomes(run) == {"created": 2}


def test_a_row_falls_with_the_row_that_it_links_to():
    sql("CREATE UNIQUE INDEX ON orderapp_employee (phone)")
    load(Payroll, "no,name,phone", "1,A,100")
    run = foreseen(Payroll, "no,name,phone,manager", "4,D,400,3", "3,C,300,2", "2,B,100,")
    assert outcomes(run) == {"rejected": 3}


class TestADeletion:
    @pytest.fixture
    def night(self):
        feed = Feed("hr", id="name", retire="delete")
        kind = resource("Staff", Employee, "name manager", feed, manager=Link(feed={"hr": "manager"}))
        return lambda *rows: foreseen(kind, "name,manager", *rows, snapshot=True).retired

    def test_follows_the_rows_that_leave_their_parent(self, night):
        night("Old,", "Clerk,Old")
        assert (night("Clerk,New", "New,"), stored(Employee, "name")) == (1, ["Clerk", "New"])

    def test_is_prevented_by_a_row_that_comes_to_point_at_the_record(self, night):
        night("Old,", "Clerk,")
        assert (night("Clerk,", "Temp,Old"), Employee.objects.count()) == (0, 3)

    def test_spares_records_that_point_at_each_other(self, night):
        night("Boss,Boss", "A,B", "B,A", "C,A", "Stays,")
        assert (night("Stays,"), stored(Employee, "name")) == (1, ["A", "B", "Boss", "Stays"])

    @pytest.mark.parametrize("missing", ["create", "reject"])
    @pytest.mark.parametrize("order", [1, -1])
    def test_by_a_row_is_prevented_by_another_rows_link(self, missing, order):
        boss, _ = (Employee.objects.create(badge=badge) for badge in "13")
        link = Link(badge="boss", missing=missing)
        kind = resource("Staff", Employee, "badge manager", manager=link, for_delete=has_left)
        run = foreseen(kind, "badge,boss,left", *["1,,y", "3,,y", "2,1,"][::order])
        assert (run.retired, outcomes(run)) == (1, {"created": 1, "skipped": 2})
        assert stored(Employee, "badge", "manager") == [("1", None), ("2", boss.pk)]

    def test_that_waits_for_links_still_frees_a_unique_value(self):
        sql("CREATE UNIQUE INDEX ON orderapp_employee (phone) WHERE phone <> ''")
        Employee.objects.create(badge="1", phone="100")
        kind = resource(
            "Staff", Employee, "badge phone manager", manager=Link(badge="boss"), for_delete=has_left
        )
        foreseen(kind, "badge,phone,boss,left", "2,100,3,", "1,,,y", "3,,,")
        assert stored(Employee, "badge", "phone") == [("2", "100"), ("3", "")]

    def test_knows_that_an_earlier_row_has_deleted_the_child(self):
        Employee.objects.create(badge="2", manager=Employee.objects.create(badge="1"))
        kind = resource("Staff", Employee, "badge", for_delete=lambda *_: True)
        assert (foreseen(kind, "badge", "2", "1").retired, Employee.objects.count()) == (2, 0)

    @pytest.mark.parametrize("by_snapshot", [True, False])
    def test_that_is_soft_leaves_a_child_to_keep_its_parent(self, monkeypatch, by_snapshot):
        monkeypatch.setattr(Fare, "delete", lambda fare: Fare.objects.filter(pk=fare.pk).update(note="gone"))
        feed = Feed("f", id="code", retire="delete") if by_snapshot else None
        fares = resource("Fares", Fare, "code", feed)
        load(fares, "code", "A", "B", "C")
        Fare.objects.filter(code="B").update(next=Fare.objects.get(code="A"))
        if by_snapshot:
            run = foreseen(fares, "code", "C", snapshot=True)
        else:
            run = foreseen(resource("Fares", Fare, "code", for_delete=lambda *_: True), "code", "B", "A")
        assert (run.retired, stored(Fare, "code", "note")) == (1, [("A", ""), ("B", "gone"), ("C", "")])


class TestLazyTexts:
    """``gettext_lazy`` is common in defaults, and the database driver does not take it."""

    def test_as_the_default_of_a_field_in_a_unique_index(self, monkeypatch):
        title = Book._meta.get_field("title")
        monkeypatch.setattr(title, "default", gettext_lazy("Untitled"))
        monkeypatch.setattr(title, "_get_default", lambda: title.default)
        run = foreseen(resource("Books", Book, "isbn binding"), "isbn,binding", "1,h", "2,h")
        assert (outcomes(run), stored(Book, "title")) == ({"created": 1, "rejected": 1}, ["Untitled"])

    def test_among_a_links_defaults(self):
        book = Link(isbn="isbn", defaults={"title": gettext_lazy("Untitled")})
        kind = resource("Credits", Credit, "book writer", book=book, writer=Link(email="by"))
        assert foreseen(kind, "isbn,by", "1,a@x.example").created == 1
        assert stored(Book, "title") == ["Untitled"]
