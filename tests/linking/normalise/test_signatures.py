import os
import subprocess
import sys
from itertools import count

import pytest

from linking import normalise
from linking.normalise import NAMES, chain, configure, phone_in, signature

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
    "no source": "it = eval('lambda v: v + \"VALUE\"')",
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
    assert len(set(first.split())) == len(SOURCES)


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
    assert changed_by(phone_region="DE") == [normalise.phone]


def test_a_django_setting_that_it_names_counts(load, settings):
    own = load("from django.conf import settings\ndef it(v):\n    return v + settings.ENDING")
    settings.ENDING = "a"
    before = signature(own)
    assert signature(own) == before
    settings.ENDING = "b"
    assert signature(own) != before
