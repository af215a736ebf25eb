import os
import re
import subprocess
import sys
import zlib
from functools import partial
from itertools import count
from operator import methodcaller

import pytest

from linking import normalise
from linking.normalise import NAMES, chain, configure, phone_in, signature
from linking.normalise.signatures import VERSIONS

HEAD = "import functools, operator, re\nfrom linking import normalise\n"
# Each defines the normaliser `it`, whose results depend on what stands for VALUE.
SOURCES = {
    "body": "def it(v):\n    return v + 'VALUE'",
    "lambda": "it = lambda v: v + 'VALUE'",
    "lambdas on a line": "both = {'a': lambda v: v.lower(), 'b': lambda v: v.upper()}\nit = both['VALUE']",
    "default": "END = 'VALUE'\ndef it(v, *, end=END):\n    return v + end",
    "closure": "def make(end):\n    return lambda v: v + end\nit = make('VALUE')",
    "set": "WORDS = {'x', 'y', 'z', 'VALUE'}\ndef it(v):\n    return ''.join(w for w in v if w not in WORDS)",
    "pattern": "END = re.compile('VALUE')\ndef it(v):\n    return END.sub('', v)",
    "bound method": "it = functools.partial(re.compile('VALUE').sub, '')",
    "helper": "def end(v):\n    return v + 'VALUE' if v else it('x')\ndef it(v):\n    return end(v)",
    "cached": "@functools.cache\ndef it(v):\n    return v + 'VALUE'",
    "own cache": "seen = {}\ndef it(v):\n    seen[v] = v + 'VALUE'\n    return seen[v]",
    "partial": "it = functools.partial(re.sub, 'VALUE', '')",
    "method caller": "it = operator.methodcaller('strip', 'VALUE')",
    "object": (
        "class It:\n    def __init__(self, end):\n        self.end, self.calls = end, 0\n"
        "    def __call__(self, v):\n        self.calls += 1\n        return v + self.end\nit = It('VALUE')"
    ),
    "class constant": (
        "class It:\n    end = 'VALUE'\n    def cut(self, v):\n        return v + self.end\nit = It().cut"
    ),
    "chain": "it = normalise.chain(normalise.domain, str.lower, lambda v: v + 'VALUE')",
}


@pytest.fixture
def load(tmp_path):
    numbers = count()

    def load(source):
        path = tmp_path / f"rules{next(numbers)}.py"
        path.write_text(HEAD + source + "\n")
        module = type(sys)("rules")
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return module.it

    return load


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_it_follows_behaviour_and_not_use(load, source):
    first, again, other = (load(source.replace("VALUE", value)) for value in "aab")
    again("used")
    assert signature(first) == signature(again) != signature(other)


def test_it_is_the_same_in_every_process(tmp_path):
    script = tmp_path / "rules.py"
    script.write_text(
        HEAD
        + "".join(f"{s.replace('VALUE', 'a')}\nprint(normalise.signature(it))\n" for s in SOURCES.values())
    )
    first, second = (
        subprocess.check_output([sys.executable, script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert len(first.split()) == len(SOURCES)


def test_built_ins_and_their_order_differ():
    assert len({signature(one) for one in NAMES.values()}) == len(set(NAMES.values()))
    assert signature(chain(normalise.trim, normalise.numeric)) != signature(
        chain(normalise.numeric, normalise.trim)
    )


def test_configuration_changes_only_what_depends_on_it(load):
    own = load("def it(v):\n    return normalise.domain(v)")
    watched = [normalise.domain, own, normalise.phone, phone_in("MY"), normalise.text]

    def changed_by(**options):
        configure()
        before = [signature(one) for one in watched]
        configure(**options)
        return [one for one, old in zip(watched, before, strict=True) if signature(one) != old]

    assert changed_by(shared_hosts_add=["pages.example"]) == [normalise.domain, own]
    assert changed_by(phone_region="DE") == [own, normalise.phone]


@pytest.mark.parametrize(
    "make",
    [
        lambda end: lambda v: v + end,
        lambda end: partial(re.sub, end, ""),
        lambda end: partial(re.compile(end).sub, ""),
        lambda end: partial(str.strip, chars=frozenset([end, "z"])),
        lambda end: methodcaller("strip", end),
    ],
)
def test_it_follows_what_a_function_of_another_file_was_made_with(make):
    assert signature(make("a")) == signature(make("a")) != signature(make("b"))


def test_comments_and_layout_play_no_part(load):
    assert signature(load("it = lambda v: v + 'a'")) == signature(load('# Why.\nit = lambda v:  v + "a"'))


def test_a_version_stands_in_for_the_file(load):
    a, b = (load(f"it = lambda v: v + '{end}'") for end in "ab")
    assert signature(chain(a, version=1)) == signature(chain(b, version=1)) != signature(chain(a, version=2))
    assert signature(chain(str.lower, chain(a, version=1))) == signature(
        chain(str.lower, chain(b, version=1))
    )
    assert signature(chain(a, normalise.text, version=1)) != signature(chain(a, normalise.trim, version=1))


SAMPLES = (
    *(
        " Straße  12\u200b",
        "Cafe\u0301 & Co., Ltd.",
        "1.50",
        "1e3",
        "NULL",
        "C# (R&D)",
        "Bob+x@Acme.example ",
    ),
    *("https://www.Acme.example:443/a/?utm_x=1&b=2#c", "bücher.example", "facebook.com/acme"),
    "+44 20 7946 0958 x12",
)
RESULTS = {
    "text": (1, 3050191834),
    "exact": (1, 315139917),
    "unicode": (1, 2290465182),
    "trim": (1, 2069276435),
    "collapse": (1, 1937704669),
    "casefold": (1, 4194912589),
    "numeric": (1, 3345731113),
    "nullish": (1, 3701492029),
    "punctuation": (1, 1665166290),
    "organisation": (1, 1671794162),
    "accents": (1, 2137353781),
    "email": (1, 1460526288),
    "domain": (1, 3209621927),
    "email_domain": (1, 4047012536),
    "url": (1, 3960917996),
    "phone": (1, 192134376),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_built_in_whose_results_change_gets_a_new_version(name):
    results = zlib.crc32(ascii(list(map(NAMES[name], SAMPLES))).encode())
    assert (VERSIONS.get(name, 1), results) == RESULTS[name], "Raise its number in VERSIONS."
