"""What a resource does before and after it changes its base class."""

import io
from datetime import UTC, datetime, time

import pytest
from django.core.exceptions import ValidationError
from django.db.models.functions import Length
from import_export import exceptions, widgets
from import_export.fields import Field
from import_export.formats.base_formats import XLSX
from import_export.instance_loaders import CachedInstanceLoader, ModelInstanceLoader
from import_export.resources import Diff, ModelResource
from openpyxl import load_workbook

from importer import LinkedResource
from tests.compatapp.models import Author, Book, Genre
from tests.importer.compat.both import both, dataset, on, resource, same

pytestmark = pytest.mark.usefixtures("book")

TWO = ["isbn,title", "1,New", "2,Other"]
BAD = ["isbn,title,published", "1,New,2026-01-31", "2,Bad,never", "3,Good,2026-02-01"]


def column(outcome, name):
    return [book[name] for book in outcome.books]


def test_every_stock_widget():
    lines = [
        "isbn,title,copies,weight,rating,published,sold_at,opens,length,extra,in_print",
        '2,Two,4,1.25,0.5,2026-01-31,2026-01-31 10:00:00,09:30:00,1:02:03,"{""a"": 1}",0',
    ]
    assert same(lines).totals == {"new": 1}


@pytest.mark.parametrize(
    "meta",
    [
        {},
        {"fields": ("isbn", "title")},
        {"exclude": ("title",), "force_init_instance": True},
        {"import_order": ("title", "isbn")},
        {"import_id_fields": ["isbn", "title"]},
        {"skip_diff": True},
        {"skip_html_diff": True},
        {"use_bulk": True, "batch_size": 1, "fields": ("isbn", "title")},
        {"use_transactions": False},
        {"clean_model_instances": True},
        {"instance_loader_class": CachedInstanceLoader},
    ],
    ids=str,
)
def test_meta_options(meta):
    assert sum(same(TWO, meta=meta).totals.values()) == 2


@pytest.mark.parametrize("report", [True, False])
def test_skip_unchanged(report):
    ours = same(["isbn,title", "1,Old"], meta={"skip_unchanged": True, "report_skipped": report})
    assert (ours.totals, len(ours.result.rows)) == ({"skip": 1}, int(report))


def test_rows_are_found_by_id_by_default(book):
    ours = same(["id,isbn", f"{book.pk},9", ",2"], meta={"import_id_fields": ["id"]})
    assert ours.totals == {"update": 1, "new": 1}


def test_the_default_id_field_may_stand_for_another_field():
    class Body:
        id = Field("isbn")

    meta = {"import_id_fields": ["id"], "fields": ("id", "title")}
    assert same(["id,title", "1,New"], Body, meta).totals == {"update": 1}


def test_a_missing_id_column_is_a_base_error():
    theirs, ours = both(["title", "New"])
    assert ours.books == theirs.books
    assert "isbn" in str(ours.result.base_errors[0].error)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"dry_run": True}, {"rollback_on_validation_errors": True}, {"use_transactions": False}],
    ids=str,
)
def test_an_invalid_row(arguments):
    ours = same(BAD, **arguments)
    assert ours.totals == {"update": 1, "invalid": 1, "new": 1}
    assert list(ours.result.invalid_rows[0].error_dict) == ["published"]


def test_failed_rows_are_collected():
    theirs, ours = (o.result.failed_dataset for o in both(BAD, collect_failed_rows=True))
    assert (ours.headers, ours[0][:-1], len(ours)) == (theirs.headers, theirs[0][:-1], 1)


@pytest.mark.parametrize("base", [ModelResource, LinkedResource])
def test_raise_errors_names_the_row_and_stores_nothing(base):
    with pytest.raises(exceptions.ImportError) as raised:
        resource(base=base).import_data(dataset(*BAD), raise_errors=True)
    assert (raised.value.number, raised.value.row["title"]) == (2, "Bad")
    assert Book.objects.get().title == "Old"


HOOKS = ["before_import_row", "after_init_instance", "before_save_instance", "after_save_instance"]


@pytest.mark.parametrize("hook", [*HOOKS, "after_import_row", "after_import"])
def test_a_crash_in_a_hook_rolls_everything_back(hook):
    def crash(self, *args, **kwargs):
        if kwargs.get("row_number", 2) == 2:
            raise KeyError("oops")

    ours = same(TWO, type("Body", (), {hook: crash}))
    assert ours.result.has_errors()
    assert column(ours, "title") == ["Old"]


@pytest.mark.parametrize("hook", HOOKS[:3])
def test_a_validation_error_in_a_hook_leaves_one_row_out(hook):
    def refuse(self, *args, row_number, **kwargs):
        if row_number == 2:
            raise ValidationError({"title": "No."})

    assert same(TWO, type("Body", (), {hook: refuse})).totals == {"update": 1, "invalid": 1}


def test_hooks_are_called_in_order_with_their_arguments():
    names = [*HOOKS, "before_import", "import_instance", "skip_row", "validate_instance", "save_instance"]
    names += ["do_instance_save", "save_m2m", "after_import_row", "after_import"]

    def noting(name):
        def hook(self, *args, **kwargs):
            vars(self).setdefault("calls", []).append((name, [type(a).__name__ for a in args], kwargs))
            return getattr(super(body, self), name)(*args, **kwargs)

        return hook

    body = type("Body", (), {name: noting(name) for name in names})
    theirs, ours = (o.resource.calls for o in both(TWO[:2], body, user="ann", file_name="a.csv"))
    assert [call[0] for call in ours] == [call[0] for call in theirs]
    for (name, args, kwargs), (_, their_args, their_kwargs) in zip(ours, theirs, strict=True):
        assert args == [kind.replace("OrderedDict", "dict") for kind in their_args]
        if name == "after_import":
            del their_kwargs["row_number"]  # left over from the last row
        assert kwargs.items() >= their_kwargs.items(), name


def test_hooks_edit_the_dataset_the_row_and_the_instance():
    class Body:
        def before_import(self, dataset, **kwargs):
            dataset.headers = ["isbn", "title"]
            dataset.append(["3", "Third"])

        def before_import_row(self, row, **kwargs):
            row["copies"] = len(row["title"])
            self.seen = row["title"]

        def import_instance(self, instance, row, **kwargs):
            row["title"] = row["title"].upper()
            super().import_instance(instance, row, **kwargs)

        def before_save_instance(self, instance, row, **kwargs):
            instance.shop, instance.rating = self.seen, kwargs["row_number"]

        def after_save_instance(self, instance, row, **kwargs):
            instance.genres.add(Genre.objects.get(name="Poetry"))

    assert column(same(["a,b", *TWO[1:]], Body), "title") == ["NEW", "OTHER", "THIRD"]


def test_skip_row():
    class Body:
        def skip_row(self, instance, original, row, import_validation_errors=None):
            return original.title == "Old"

    assert same(TWO, Body).totals == {"skip": 1, "new": 1}


def test_get_instance():
    class Body:
        def get_instance(self, instance_loader, row):
            return Book.objects.filter(title__iexact=row["title"]).first()

    assert same(["isbn,title", "7,OLD", "8,a", "9,A"], Body).totals == {"update": 2, "new": 1}


@pytest.mark.parametrize("hook", ["init_instance", "get_or_init_instance"])
def test_a_hook_makes_the_new_instance(hook):
    made = {"init_instance": lambda: Book(shop="x"), "get_or_init_instance": lambda: (Book(shop="x"), True)}
    body = type("Body", (), {hook: lambda *_: made[hook]()})
    assert column(same(["isbn", "2"], body), "shop") == ["north", "x"]


def test_an_instance_loader_gets_the_dataset():
    class ByTitle(ModelInstanceLoader):
        def get_instance(self, row):
            assert len(self.dataset) == 1
            return Book.objects.filter(title=row["title"]).first()

    assert same(["isbn,title", "7,Old"], meta={"instance_loader_class": ByTitle}).totals == {"update": 1}


class South:
    def get_queryset(self):
        return Book.objects.filter(shop="south")


def test_get_queryset_keeps_rows_from_other_records():
    assert column(same(["isbn,title,shop", "1,Ours,south"], South), "title") == ["Old", "Ours"]


def test_an_id_outside_get_queryset_changes_nothing(book):
    ours = on(LinkedResource, ["id,title", f"{book.pk},Ours"], South, {"import_id_fields": ["id"]})
    assert (column(ours, "title"), ours.totals) == (["Old"], {"invalid": 1})


@pytest.mark.parametrize("kind", [widgets.ForeignKeyWidget, widgets.CachedForeignKeyWidget])
@pytest.mark.parametrize("adds", [False, True])
def test_stock_relation_widgets(kind, adds):
    class Body:
        author = Field("author", widget=kind(Author, "name"))
        genres = Field("genres", widget=widgets.ManyToManyWidget(Genre, "|", "name"), m2m_add=adds)

    ours = same(["isbn,author,genres", "1,Bo,Poetry", "2,Ann,Crime|Poetry"], Body)
    assert column(ours, "author") == ["Bo", "Ann"]


def test_relations_by_id(book):
    genres = ",".join(str(genre.pk) for genre in Genre.objects.all())
    ours = same(["isbn,author,genres", f'2,{book.author_id},"{genres}"'])
    assert ours.books[1]["genres"] == ["Crime", "Poetry"]


def test_own_widgets_and_fields():
    class Creating(widgets.ForeignKeyWidget):
        def clean(self, value, row=None, **kwargs):
            return Author.objects.get_or_create(name=f"{value} {row['surname']}")[0]

    class Dozens(widgets.IntegerWidget):
        def clean(self, value, row=None, **kwargs):
            return 12 * super().clean(value)

    class Shouting(Field):
        def clean(self, row, **kwargs):
            return super().clean(row, **kwargs).upper()

    class Body:
        author = Field("author", widget=Creating(Author))
        copies = Field("copies", "Dozens", Dozens())
        title = Shouting("title")
        shop = Field("shop", default="main")
        rating = Field("rating", readonly=True)

    lines = ["isbn,author,surname,Dozens,title,shop,rating,published", "2,Cy,Lee,2,hi,,5,01/02/2026"]
    ours = same(lines, Body, {"widgets": {"published": {"format": "%d/%m/%Y"}}})
    assert [ours.books[1][name] for name in ("author", "copies", "title")] == ["Cy Lee", 24, "HI"]


def test_a_field_that_saves_to_many_values_itself():
    class Creating(Field):
        def save(self, instance, row, is_m2m=False, **kwargs):
            instance.genres.add(Genre.objects.create(name=row["genres"]))

    class Body:
        genres = Creating("genres", widget=widgets.ManyToManyWidget(Genre))

    ours = same(["isbn,title,genres", "1,New,Myth", "2,Two,Saga"], Body)
    assert column(ours, "genres") == [["Crime", "Myth"], ["Saga"]]


@pytest.mark.parametrize("header", ["name", "heading"])
def test_two_columns_for_one_field(header):
    class Body:
        title = Field("title", "name")
        heading = Field("title")

    assert column(same([f"isbn,{header}", "1,New"], Body), "title") == ["New"]


def test_a_declared_column_outranks_the_fields_own_name():
    class Body:
        title = Field("title", "Long title")

    assert column(same(["isbn,title,Long title", "1,short,long"], Body), "title") == ["long"]


def test_the_sites_date_formats_settle_the_order(settings):
    settings.DATE_INPUT_FORMATS = ["%d/%m/%Y"]
    assert str(same(["isbn,published", "1,01/02/2026"]).books[0]["published"]) == "2026-02-01"


def test_row_results(book):
    meta = {"store_instance": True, "store_row_values": True, "fields": ("isbn", "title")}
    theirs, ours = (o.result for o in both(TWO, meta=meta))
    assert (ours.diff_headers, ours.total_rows) == (theirs.diff_headers, 2)
    for one, other in zip(ours, theirs, strict=True):
        assert (one.diff, one.object_repr, one.row_values) == (
            other.diff,
            other.object_repr,
            other.row_values,
        )
        assert one.object_id == one.instance.pk is not None
    assert (ours.rows[0].original.title, ours.rows[1].original) == ("Old", None)


def test_an_own_diff_class():
    class Titles(Diff):
        def __init__(self, resource, instance, new):
            self.left, self.new = [instance.title], new

        def compare_with(self, resource, instance):
            self.right = [instance.title]

    theirs, ours = both(TWO, type("Body", (), {"get_diff_class": lambda self: Titles}))
    assert [row.diff for row in ours.result] == [row.diff for row in theirs.result]


def test_a_blank_row_keeps_its_place_in_the_numbering():
    theirs, ours = both(["isbn,copies,published", ",,", "2,1,never"])
    assert ours.result.invalid_rows[0].number == theirs.result.invalid_rows[0].number == 2


@pytest.mark.parametrize("lines", [["isbn,title"], []], ids=["header", "nothing"])
def test_an_empty_dataset(lines):
    ours = same(lines, meta={"import_id_fields": ["id"]})
    assert (ours.totals, ours.result.has_errors()) == ({}, False)


def test_an_unknown_foreign_key_is_an_error():
    class ByName:
        author = Field("author", widget=widgets.ForeignKeyWidget(Author, "name"))

    [(_, [error])] = same(["isbn,author", "8,", "9,Nobody"], ByName).result.row_errors()
    assert isinstance(error.error, Author.DoesNotExist)


def test_a_nullable_column_that_forms_require_may_be_left_out(monkeypatch):
    for name in ("copies", "author"):
        monkeypatch.setattr(Book._meta.get_field(name), "blank", False)
    assert same(["isbn,title", "9,New"]).totals == {"new": 1}
    assert on(LinkedResource, ["isbn,copies", "9,"]).totals == {"invalid": 1}


@pytest.mark.parametrize("base", [ModelResource, LinkedResource])
@pytest.mark.parametrize("name", ["isbn", "no_such_field"])
def test_faults_in_import_id_fields(base, name):
    with pytest.raises(exceptions.ImportError) as raised:
        on(base, ["title", "New"], meta={"import_id_fields": [name]}, raise_errors=True)
    assert isinstance(raised.value.error, exceptions.FieldError)


@pytest.mark.parametrize("base", [ModelResource, LinkedResource])
def test_a_workbook_has_times_as_times_and_no_control_characters(base, settings):
    settings.TIME_ZONE, settings.IMPORT_EXPORT_ESCAPE_FORMULAE_ON_EXPORT = "Europe/Oslo", False
    Book.objects.update(title="ab", sold_at=datetime(2026, 1, 2, 3, 4, 5, 600000, UTC), opens=time(9, 30))

    def export():
        made = resource(base=base, fields=("title", "sold_at", "opens"))
        book = load_workbook(io.BytesIO(XLSX().export_data(made.export(force_native_type=True))))
        return list(book.active.values)[1]

    assert export() == ("ab", datetime(2026, 1, 2, 4, 4, 5, 600000), time(9, 30))
    Book.objects.update(title="a\vb")
    with pytest.raises(ValueError, match="IllegalCharacterError"):
        export()
    settings.IMPORT_EXPORT_ESCAPE_ILLEGAL_CHARS_ON_EXPORT = True
    assert export()[0] == "a\ufffdb"


def test_a_relations_default_stands_in_for_a_blank_cell():
    class Body:
        author = Field(
            "author",
            widget=widgets.ForeignKeyWidget(Author, "name"),
            default=lambda: Author.objects.get(name="Bo"),
        )

    assert column(same(["isbn,author", "1,", "2,Ann", "3,"], Body), "author") == ["Bo", "Ann", "Bo"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("dry_run", [False, True])
def test_skip_row_judges_each_of_a_records_rows(order, dry_run):
    class Body:
        author = Field("author", widget=widgets.ForeignKeyWidget(Author, "name"))

        def skip_row(self, instance, original, row, import_validation_errors=None):
            return instance.author.name == "Bo" or row["use"] == "no"

    rows = ["1,Kept,4,Ann,", "1,Other,,Ann,no", "2,Kept,,Ann,", "2,Kept,5,Ann,no", "3,A,,Bo,", "3,B,,Bo,"]
    ours = same(["isbn,title,copies,author,use", *rows[::order]], Body, dry_run=dry_run)
    assert ours.totals == {"new": 1, "update": 1, "skip": 4}


def test_a_skip_row_that_remembers_rows_is_asked_once_for_each():
    class Body:
        seen = ()

        def skip_row(self, instance, original, row, import_validation_errors=None):
            self.seen += (instance.isbn,)
            return self.seen.count(instance.isbn) > 1

    ours = same(["isbn,title", "2,First", "3,Only", "2,Second", "2,Third"], Body)
    assert (column(ours, "title"), len(ours.resource.seen)) == (["Old", "First", "Only"], 4)


def test_later_hooks_see_the_annotations_of_a_cached_instance_and_no_stale_field():
    class Body:
        def before_import(self, dataset, **kwargs):
            self.known = {book.isbn: book for book in Book.objects.annotate(size=Length("title"))}
            Book.objects.update(shop="since")

        def get_instance(self, instance_loader, row):
            return self.known[row["isbn"]]

        def before_save_instance(self, instance, row, **kwargs):
            instance.copies = instance.size

    ours = on(LinkedResource, ["isbn,title", "1,Longer", "1,Longer"], Body)
    assert [(book["title"], book["shop"], book["copies"]) for book in ours.books] == [("Longer", "since", 3)]
