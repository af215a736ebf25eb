"""Lists of organisations whose duplicates are known. A row's ``entity`` says which rows are one."""

import csv
import random
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

from faker import Faker

DATA = Path(__file__).parents[3] / "shared" / "data"
FIELDS = ("name", "address", "city", "phone", "website")
LONG_FORMS = {"St": "Street", "Ave": "Avenue", "Rd": "Road", "N": "North", "W": "West", "Co": "Company"}
OTHER_FORM = LONG_FORMS | {long: f"{short}." for short, long in LONG_FORMS.items()}


def quality(rows, pairs):
    """Precision, recall and F1 of pairs of positions in ``rows``."""
    truth = true_pairs(rows)
    right = len(truth & set(pairs))
    return right / max(len(pairs), 1), right / len(truth), 2 * right / (len(pairs) + len(truth))


def true_pairs(rows):
    positions = defaultdict(list)
    for n, row in enumerate(rows):
        positions[row["entity"]].append(n)
    return {pair for group in positions.values() for pair in combinations(group, 2)}


def _read(name, *columns):
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return [
            row | {f: row[c] for f, c in zip(FIELDS, columns, strict=False)} for row in csv.DictReader(file)
        ]


def restaurants():
    """The Fodor's and Zagat guides, with the benchmark's own labels."""
    same = {row["zagats_id"]: row["fodors_id"] for row in _read("restaurants/matches_fodors_zagats.csv")}
    guides = (
        _read(f"restaurants/{guide}.csv", "name", "addr", "city", "phone") for guide in ("fodors", "zagats")
    )
    return [row | {"entity": same.get(row["id"], row["id"])} for guide in guides for row in guide]


def breweries(file="breweries.csv"):
    street = "street" if "2018" in file else "address_1"
    return _read(f"breweries/{file}", "name", street, "city", "phone", "website_url")


def breweries_years_apart():
    """Both editions, labelled by coordinates, which are not compared: the points that each has once."""
    editions = [
        [
            row | {"entity": (row["longitude"][:8], row["latitude"][:7])}
            for row in breweries(file)
            if row["latitude"]
        ]
        for file in ("breweries-2018.csv", "breweries.csv")
    ]
    old, new = (Counter(row["entity"] for row in edition) for edition in editions)
    return [row for edition in editions for row in edition if old[row["entity"]] == new[row["entity"]] == 1]


def invented(count, seed=0):
    """Distinct companies. A fifth are branches that share a chain's name and domain, and maybe its phone."""
    fake, rng, rows = Faker("en_US"), random.Random(seed), []
    fake.seed_instance(seed)
    cities = [fake.city() for _ in range(200)]
    while len(rows) < count:
        name = (
            f"{fake.last_name()} {fake.word().title()} {rng.choice(['Inc', 'LLC', 'Group', 'Foods', 'Co'])}"
        )
        site = "-".join(name.lower().split()[:2]) + ".example"
        switchboard = rng.random() < 0.3 and fake.numerify("2##-###-####")
        for _ in range(rng.randint(2, 14) if rng.random() < 0.03 else 1):
            phone = switchboard or fake.numerify("2##-###-####")
            rows.append(
                dict(zip(FIELDS, (name, fake.street_address(), rng.choice(cities), phone, site), strict=True))
            )
    return rows[:count]


def copied(originals, *, copies, missing, seed=0):
    """Each original, retyped as often as one of ``copies`` says. Any field but the name may go missing."""
    rng = random.Random(seed)
    rows = [
        {
            field: _retyped(field, row[field], rng)
            for field in FIELDS
            if field == "name" or rng.random() >= missing
        }
        | {"entity": n}
        for n, row in enumerate(originals)
        for _ in range(rng.choice(copies))
    ]
    rng.shuffle(rows)
    return rows


def _retyped(field, value, rng):
    for chance, change in CHANGES[field]:
        if value and rng.random() < chance:
            value = change(value, rng)
    return value


def _slip(value, rng):
    n = rng.randrange(len(value))
    head, letter, tail = value[:n], value[n], value[n + 1 :]
    other = rng.choice("0123456789" if letter.isdigit() else "aeinrst")
    return head + rng.choice([tail, other + tail, letter * 2 + tail, tail[:1] + letter + tail[1:]])


def _other_forms(value, rng):
    return " ".join(OTHER_FORM.get(word, word) for word in value.split())


def _other_name(value, rng):
    return " ".join("".join(rng.choices("abdeiklmnorstu", k=6)).title() for _ in range(2))


def _new_phone(value, rng):
    return str(rng.randrange(2 * 10**9, 10**10))


CHANGES = {
    "name": [
        (0.03, _other_name),
        (0.15, lambda value, rng: value.rsplit(" ", 1)[0]),
        (0.15, lambda value, rng: f"{value} {rng.choice(['Ltd', 'Inc.', 'Group', '(Main Office)'])}"),
        (0.05, lambda value, rng: f"The {value}"),
        (0.3, _other_forms),
        (0.15, _slip),
        (0.2, lambda value, rng: value.upper()),
    ],
    "address": [(0.4, _other_forms), (0.1, lambda value, rng: f"{value}, Suite 2"), (0.1, _slip)],
    "city": [(0.05, _slip)],
    "phone": [(0.07, _new_phone), (0.05, _slip), (0.2, lambda value, rng: value[-8:])],
    "website": [(0.3, lambda value, rng: value.replace("www.", "")), (0.03, _slip)],
}
