"""The matching rules, by example and against a slow, obvious version."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linking.rules.matching import Cover, Decision, Doubt, Holdings, Match, New, Subject, settle


def holdings(records, width, hidden=()):
    holders = [{} for _ in range(width)]
    for pk, values in records.items():
        for key, value in enumerate(values):
            holders[key].setdefault(value, set()).add(pk)
    return Holdings(holders, records.__getitem__, set(hidden))


def outcome(verdict):
    return verdict.candidates if isinstance(verdict, Doubt) else verdict.record


class Slow:
    """Each reference to a record or to its candidates, with no index and nothing shared."""

    def __init__(self, references, records, hidden, width):
        self.records, self.hidden, self.width = records, hidden, width
        self.verdicts = {}
        for key in range(width):
            self.peers = [r for r in references if r[key] and not any(r[:key])]
            self.verdicts = self.verdicts | {
                reference: self.verdict(reference, key) for reference in self.peers
            }

    def stored(self, record, key):
        return {self.records[record][key]} - {None} if record in self.records else set()

    def given(self, record, key):
        return {reference[key] for reference, found in self.verdicts.items() if found == record} - {None}

    def holding(self, key, value):
        everyone = {*self.records, *(v for v in self.verdicts.values() if not isinstance(v, frozenset))}
        return {record for record in everyone if value in self.stored(record, key) | self.given(record, key)}

    def differs(self, record, key, values):
        own = self.stored(record, key) or self.given(record, key)
        return own and values and not own & values

    def claims(self, key, value):
        pool = [{r[k] for r in self.peers if r[key] == value} - {None} for k in range(self.width)]
        for weaker in range(key + 1, self.width):
            found = {record for one in pool[weaker] for record in self.holding(weaker, one)}
            found = {r for r in found if not any(self.differs(r, k, pool[k]) for k in range(weaker))}
            if found:
                return found - self.hidden or found
        return set()

    def verdict(self, reference, key):
        if everyone := self.holding(key, reference[key]):
            left = everyone - self.hidden
            for weaker in range(key + 1, self.width):
                left = left & self.holding(weaker, reference[weaker]) or left
            return min(left) if len(left) == 1 else frozenset(left or everyone)
        mine = self.claims(key, reference[key])
        rivals = {r[key] for r in self.peers if not self.holding(key, r[key])} - {reference[key]}
        if len(mine) > 1 or mine & self.hidden or any(mine & self.claims(key, rival) for rival in rivals):
            return frozenset(mine)
        return min(mine) if mine else New(key, reference[key])


@st.composite
def cases(draw):
    width = draw(st.integers(1, 3))
    values = st.tuples(*[st.sampled_from([None, None, "a", "b", "c"])] * width)
    records = dict(enumerate(draw(st.lists(values, max_size=4))))
    return (
        draw(st.lists(values.filter(any), max_size=7)),
        records,
        draw(st.sets(st.integers(0, 8), max_size=2)),
        width,
    )


@settings(max_examples=1000)
@given(cases())
def test_it_agrees_with_the_slow_version(case):
    references, records, hidden, width = case
    verdicts = settle(references, holdings(records, width, hidden)).verdicts
    assert {r: outcome(v) for r, v in verdicts.items()} == Slow(references, records, hidden, width).verdicts


def reference(text):
    name, domain = text.split("/")
    return domain or None, name or None


def match(stored, file, decisions=None):
    records = dict(enumerate(map(reference, stored.split())))
    references = [reference(text) for text in file.split()]
    verdicts = settle(references, holdings(records, 2), decisions).verdicts
    return [outcome(verdicts[one]) for one in references]


A, B = New(0, "a"), New(0, "b")


@pytest.mark.parametrize(
    ("stored", "file", "expected"),
    [
        ("acme/a inc/", "inc/a", [0]),
        ("acme/", "acme/a", [0]),
        ("", "acme/ /a acme/a", [A, A, A]),
        ("", "acme/ /a", [New(1, "acme"), A]),
        ("index/a", "index/b", [B]),
        ("", "index/a index/b index/", [A, B, {A, B}]),
        ("acme/", "acme/a acme/b", [{0}, {0}]),
        ("acme/ acme/ acme/", "acme/", [{0, 1, 2}]),
        ("north/a south/a", "south/a /a", [1, {0, 1}]),
        ("acme/ apex/", "acme/a apex/a", [{0, 1}, {0, 1}]),
    ],
)
def test_examples(stored, file, expected):
    assert match(stored, file) == expected


ACME = Subject(Cover.REFERENCE, reference("acme/"))


def test_an_answer_comes_first_until_a_new_candidate_appears():
    answered = {ACME: Decision(1, 1, frozenset({0, 1}))}
    assert match("acme/ acme/", "acme/", answered) == [1]
    assert match("acme/ acme/ acme/", "acme/", answered) == [{0, 1, 2}]


def test_an_open_question_holds_even_what_could_be_decided():
    assert match("acme/", "acme/", {ACME: Decision(None, candidates=frozenset({0, 5}))}) == [{0, 5}]


def test_a_match_by_a_weaker_key_says_so_and_pairs_are_noted():
    records = {0: reference("acme/"), 1: reference("acme/b")}
    settlement = settle([reference("acme/a")], holdings(records, 2))
    assert settlement.verdicts == {reference("acme/a"): Match(0, key=1)}
    assert settlement.pairs == {(0, 1, 1)}


@pytest.mark.parametrize(("namesakes", "pairs"), [(20, 20), (21, 0)])
def test_a_name_that_many_records_share_gives_no_pairs(namesakes, pairs):
    records = {n: reference(f"acme/{n}") for n in range(namesakes)}
    assert len(settle([reference("acme/new")], holdings(records, 2)).pairs) == pairs
