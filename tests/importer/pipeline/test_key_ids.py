"""A feed with no column of ids goes by each row's strongest key value."""

import pytest

from importer import Feed, Link
from linking import Key, index, merging
from linking.entities import Entity, registry
from linking.models import Binding
from tests.importer.undo.support import answer, merge, undo
from tests.imports import load, outcomes, stored
from tests.orderapp.imports import Payroll, resource
from tests.orderapp.models import Article, Employee, SaleLine

pytestmark = pytest.mark.django_db

Lines = resource(
    "Lines",
    SaleLine,
    "sale article qty",
    Feed("lines", retire="delete"),
    __module__=__name__,
    sale=Link(number="sale", day="day", buyer=Link(code="buyer")),
    article=Link(sku="sku"),
)
Articles = resource("Articles", Article, "sku", Feed("articles", id="no"))


@pytest.fixture
def night(monkeypatch):
    def with_keys(names, *lines):
        keys = {name: Key(name, priority=90 - n) for n, name in enumerate(names)}
        entity = type("Staff", (Entity,), keys)(Employee)
        monkeypatch.setitem(registry, entity.label, entity)
        index.update(entity)
        return outcomes(load(resource("Staff", Employee, "badge name phone"), *lines, feed="staff"))

    return with_keys


@pytest.mark.parametrize(("before", "after"), [(["name"], ["badge", "name"]), (["badge", "name"], ["name"])])
def test_its_ids_outlast_a_stronger_key_that_comes_or_goes(night, before, after):
    night(before, "name,phone", "Ann,1")
    Employee.objects.update(phone="edited")
    assert night(after, "name,phone", "Ann,1") == {"unchanged": 1}
    assert stored(Employee, "phone") == ["edited"]


def test_the_same_text_for_two_keys_is_two_ids(night):
    night(["badge", "name"], "badge,name", "7,Ann")
    assert night(["badge", "name"], "badge,name", ",7") == {"created": 1}


def lines(*rows, **options):
    """Each row is ``sale,sku,qty``."""
    return load(Lines, "day,buyer,sale,sku,qty", *(f"2026-01-01,b,{row}" for row in rows), **options)


def by_hand(sku="new"):
    Article.objects.update(sku=sku)


def by_another_feed():
    for sku in ("old", "new"):
        load(Articles, "no,sku", f"1,{sku}")


def by_a_merge():
    return merge(Article.objects.create(sku="new"), Article.objects.get(sku="old"))


@pytest.mark.parametrize("snapshot", [False, True])
@pytest.mark.parametrize("rename", [by_hand, by_another_feed, by_a_merge])
class TestALinkInTheKeyIsRenamed:
    @pytest.fixture(autouse=True)
    def _renamed(self, rename):
        lines("1,old,1")
        self.pk = SaleLine.objects.get().pk
        rename()

    def test_either_name_finds_the_record(self, snapshot):
        for sku, qty in (("old", 2), ("new", 3), ("new", 2)):
            assert outcomes(lines(f"1,{sku},{qty}", snapshot=snapshot, dry_run=True)) == {"updated": 1}
            assert outcomes(lines(f"1,{sku},{qty}", snapshot=snapshot)) == {"updated": 1}
            assert stored(SaleLine, "pk", "article__sku", "qty") == [(self.pk, "new", qty)]

    def test_an_edit_stays(self, snapshot):
        SaleLine.objects.update(qty=9)
        assert outcomes(lines("1,new,1", snapshot=snapshot)) == {"unchanged": 1}
        assert stored(SaleLine, "qty") == [9]

    def test_a_rejected_row_is_present(self, snapshot):
        assert outcomes(lines("1,new,many", snapshot=snapshot)) == {"rejected": 1}
        assert stored(SaleLine, "pk") == [self.pk]

    def test_rows_with_both_names_are_compared(self, snapshot):
        assert outcomes(lines("1,old,1", "1,new,2", snapshot=snapshot)) == {"held": 2}

    def test_the_new_name_outlasts_the_next_rename_until_its_run_is_undone(self, snapshot):
        before = Binding.objects.count()
        runs = [lines("1,new,2", snapshot=snapshot)]
        by_hand("newer")
        runs.append(lines("1,new,3", snapshot=snapshot))
        assert stored(SaleLine, "article__sku", "qty") == [("newer", 3)]
        for run in reversed(runs):
            undo(run)
        assert (Binding.objects.count(), stored(SaleLine, "qty")) == (before, [1])


def test_a_rename_does_not_count_against_a_snapshots_limit():
    lines(*(f"{n},old,1" for n in range(8)))
    by_hand()
    assert outcomes(lines(*(f"{n},new,1" for n in range(8)), snapshot=True)) == {"unchanged": 8}


@pytest.mark.parametrize(("action", "snapshot"), [("record", False), ("record", True), ("discard", False)])
def test_a_new_name_that_is_in_doubt_finds_the_record_once_it_is_answered(action, snapshot):
    lines("1,old,1")
    by_hand()
    article, twin = Article.objects.get(), Article.objects.create(sku="new")
    before = stored(SaleLine, "pk")
    assert outcomes(lines("1,new,2", snapshot=snapshot)) == {"held": 1}
    answer(action, article)
    merge(article, twin)
    assert outcomes(lines("1,new,2")) == {"unchanged" if action == "record" else "skipped": 1}
    assert (stored(SaleLine, "pk"), stored(SaleLine, "qty")) == (before, [2 if action == "record" else 1])


def test_each_id_of_a_merged_record_keeps_its_own_news():
    lines("1,old,1", "2,old,2")
    merge(*SaleLine.objects.order_by("pk"))
    by_hand()
    assert outcomes(lines("1,new,1", "2,new,2")) == {"unchanged": 1, "duplicate": 1}
    assert stored(SaleLine, "qty") == [1]


def test_after_an_unmerge_the_two_names_are_two_records():
    lines("1,old,1")
    done = by_a_merge()
    lines("1,new,1")
    merging.unmerge(done)
    lines("1,new,1")
    assert stored(SaleLine, "article__sku") == ["new", "old"]


def test_a_key_that_a_record_has_given_up_may_come_to_name_another():
    staff = resource("Staff", Employee, "email name", Feed("staff", retire={"active": False}))
    load(staff, "email,name", "a@x.example,Ann", snapshot=True)
    Employee.objects.update(email="b@x.example")
    load(staff, "email,name", "b@x.example,Ann", snapshot=True)
    load(staff, "email,name", "b@x.example,Ann", "a@x.example,Adam", snapshot=True)
    assert stored(Employee, "email", "name") == [("a@x.example", "Adam"), ("b@x.example", "Ann")]


def test_a_row_with_only_a_weaker_key_has_an_id_of_its_own(night):
    night(["badge", "name"], "badge,name", "7,Ann")
    assert night(["badge", "name"], "badge,name", ",Ann") == {"created": 1}


Staff = resource("Staff", Employee, "email badge name", Feed("staff"), __module__=__name__)


def staff(*rows, **options):
    return load(Staff, "email,badge,name", *rows, **options)


@pytest.mark.parametrize("rows", [[], ["a@x.example,,Ann"]], ids=["alone", "beside its row"])
def test_a_new_id_does_not_take_over_a_record_that_only_used_to_have_it(rows):
    for email in ("old@x.example", "a@x.example"):
        load(Payroll, "no,email", f"1,{email}")
    staff("a@x.example,,Ann")
    staff(*rows, "old@x.example,,Bo")
    assert stored(Employee, "email", "name") == [("a@x.example", "Ann"), ("old@x.example", "Bo")]


@pytest.mark.parametrize("snapshot", [False, True])
class TestAKeyIsCorrectedByHand:
    @pytest.fixture(autouse=True, params=[1, 100])
    def _corrected(self, request, settings):
        settings.IMPORTER_CHUNK_SIZE = request.param
        staff("a@x.example,,Ann")
        Employee.objects.update(email="b@x.example")
        self.ann = Employee.objects.get()

    def test_the_corrected_row_finds_the_record_until_its_run_is_undone(self, snapshot):
        assert outcomes(staff("b@x.example,,Anne", snapshot=snapshot, dry_run=True)) == {"updated": 1}
        run = staff("b@x.example,,Anne", snapshot=snapshot)
        assert (run.retired, stored(Employee, "pk", "name")) == (0, [(self.ann.pk, "Anne")])
        assert staff("b@x.example,,Anne", snapshot=True).retired == 0
        undo(run)
        assert outcomes(staff("a@x.example,,Ann")) == {"unchanged": 1}

    def test_it_may_be_corrected_back(self, snapshot):
        staff("b@x.example,,Ann", snapshot=snapshot)
        Employee.objects.update(email="a@x.example")
        staff("a@x.example,,Anne", snapshot=snapshot)
        assert stored(Employee, "pk", "name") == [(self.ann.pk, "Anne")]

    def test_a_stronger_key_that_was_added_finds_the_record(self, snapshot):
        staff(",7,Bo")
        Employee.objects.filter(badge="7").update(email="c@x.example")
        staff("a@x.example,,Ann", "c@x.example,7,Bob", snapshot=snapshot)
        assert stored(Employee, "name") == ["Ann", "Bob"]

    def test_the_id_of_a_deleted_record_finds_the_one_that_has_its_key_now(self, snapshot):
        staff("c@x.example,,Twin")
        Employee.objects.filter(name="Twin").delete()
        Employee.objects.update(email="c@x.example")
        staff("c@x.example,,Anne", snapshot=snapshot)
        assert stored(Employee, "pk", "name") == [(self.ann.pk, "Anne")]

    @pytest.mark.parametrize(("action", "names"), [("record", ["Bo"]), ("create", ["Ann", "Bo"])])
    def test_beside_the_old_row_it_asks(self, snapshot, action, names):
        rows = "a@x.example,,Ann", "b@x.example,,Bo"
        assert outcomes(staff(*rows, snapshot=snapshot)) == {"unchanged": 1, "held": 1}
        answer(action, self.ann)
        run = staff(*rows, snapshot=snapshot)
        assert (run.created, run.updated, run.held, stored(Employee, "name")) == (0, 0, 0, names)
