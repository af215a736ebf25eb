"""Lists of organisations whose duplicates are known. A row's ``entity`` says which rows are one."""

import csv
import random
from collections import Counter, defaultdict
from itertools import accumulate, combinations
from pathlib import Path

from faker import Faker

DATA = Path(__file__).parents[3] / "shared" / "data"
FIELDS = ("name", "address", "city", "phone", "website")
LONG_FORMS = {"St": "Street", "Ave": "Avenue", "Rd": "Road", "N": "North", "W": "West", "Co": "Company"}
OTHER_FORM = LONG_FORMS | {long: f"{short}." for short, long in LONG_FORMS.items()}


def quality(rows, groups):
    """Pairwise precision, recall and F1 of pairs or groups of positions in ``rows``."""
    truth, pairs = true_pairs(rows), {pair for group in groups for pair in combinations(sorted(group), 2)}
    right = len(truth & pairs)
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


# People

PERSON = {
    "first": "person",
    "last": "person",
    "born": "text",
    "address": "address",
    "city": "place",
    "postcode": "text",
    "email": "email",
}
PET_NAMES = {"William": "Bill", "Robert": "Bob", "James": "Jim", "John": "Jack", "Michael": "Mick"}


def published_people(name):
    return [row | {"entity": row["truth"]} for row in _read(f"people/{name}.csv")]


def sparse_people(count, *, copies=range(1, 20), blank=0.22, wrong=0.2, family=0.1, locale="en_US", seed=0):
    """People with many records each, which lack values and misspell or replace others.

    A share of them, ``family``, have the last name, town and postcode of the person before.
    """
    fake, rng, rows, person = Faker(locale), random.Random(seed), [], None
    fake.seed_instance(seed)
    towns = [(fake.city(), fake.bothify("??#").upper()) for _ in range(count // 4 + 5)]
    sizes = [1 / rank for rank in range(1, len(towns) + 1)]
    for n in range(count):
        [(town, district)], year = rng.choices(towns, sizes), int(rng.triangular(1880, 2005, 1975))
        day = "01-01" if rng.random() < 0.2 else f"{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        home = {
            "last": fake.last_name(),
            "city": town,
            "postcode": f"{district} {fake.bothify('#??').upper()}",
        }
        if person and rng.random() < family:
            home = {field: person[field] for field in home}
        person = home | {"first": fake.first_name_male(), "born": f"{year}-{day}"}
        middle = fake.first_name()
        others = {
            "first": [middle, person["first"][0], PET_NAMES.get(person["first"], person["first"][:3] + "ie")],
            "last": [middle, fake.last_name()],
            "born": [f"{year}-01-01", f"{year + rng.choice([-1, 1])}-{day}"],
            "city": [town for town, _ in rng.choices(towns, sizes, k=2)],
            "postcode": [person["postcode"][:-2] + fake.bothify("??"), fake.bothify("??# #??")],
        }
        for _ in range(rng.choice(copies)):
            row, care = {"entity": n}, rng.uniform(0, 2)  # some records are far worse than others
            for field, value in person.items():
                value = rng.choice(others[field]) if rng.random() < wrong * care else value
                value = _slip(value, rng) if rng.random() < wrong * care * 0.7 else value
                row[field] = (
                    "" if rng.random() < blank * care * (0.3 if field in ("first", "last") else 1) else value
                )
            rows.append(row)
    rng.shuffle(rows)
    return rows


KEYBOARD = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")


def _mistyped(value, rng):
    """With one key's neighbour in its place, or any other slip."""
    n = rng.randrange(len(value))
    row = next((row for row in KEYBOARD if value[n] in row), None)
    if row is None or rng.random() < 0.2:
        return _slip(value, rng)
    return value[:n] + row[(row.index(value[n]) + rng.choice([-1, 1])) % len(row)] + value[n + 1 :]


def register_people(count, *, most=20, decay=0.04, locale="en_GB", seed=0):
    """People as old registers give them: each further record of a person is worse than the one before.

    A few names are very common, a title or an estate may stand for a name, a county for a town, and a
    neighbour's postcode for one's own. Many know only the year of their birth.
    """
    fake, rng, rows = Faker(locale), random.Random(seed), []
    fake.seed_instance(seed)

    def skewed(values, power):
        values = list(dict.fromkeys(value.lower() for value in values))
        weights = list(accumulate(rank**-power for rank in range(1, len(values) + 1)))
        return lambda: rng.choices(values, cum_weights=weights)[0]

    first = skewed([*PET_NAMES, *(fake.first_name() for _ in range(2000))], 1)
    last = skewed([fake.last_name() + rng.choice(["", "", "son", "ley", "ton"]) for _ in range(count)], 0.5)
    town, county = skewed([fake.city() for _ in range(count // 2)], 0.9), skewed(TRADES.split(), 0.5)
    regions = defaultdict(lambda: (county() + "shire", fake.bothify("??#").lower()))
    for n in range(count):
        place, year = town(), int(rng.triangular(1500, 1900, 1860))
        day = "01-01" if rng.random() < 0.35 else f"{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        given, family, sector = first(), last(), f"{regions[place][1]} {rng.randrange(10)}"
        is_titled, pet = rng.random() < 0.15, PET_NAMES.get(given.title(), given[:3]).lower()
        forms = {
            "first": [given, pet, first(), "sir" if is_titled else f"{given[0]}."],
            "last": [family, *([last(), "baronet"] if is_titled else [family, family, first()])],
            "born": [f"{year}-{day}"] * 3 + [f"{year}-01-01"],
            "city": [place, regions[place][0], town()],
            "postcode": [sector + fake.bothify("??").lower() for _ in range(6)],
        }
        for copy in range(rng.randint(1, most)):
            row, wear = {"entity": n}, copy * decay
            for field, own in forms.items():
                value = rng.choice(own[1:]) if rng.random() < wear * 0.8 else own[0]
                value = _mistyped(value, rng) if rng.random() < wear * SLIPS.get(field, 0) else value
                row[field] = "" if rng.random() < wear * BLANKS.get(field, 0) else value
            rows.append(row)
    rng.shuffle(rows)
    return rows


SLIPS = {"first": 0.6, "last": 0.6, "born": 1}
BLANKS = {"last": 0.35, "born": 0.85, "city": 0.5, "postcode": 0.85}


# Organisations by name alone

TRADES = "Electronics Chemicals Foods Motors Steel Pharma Energy Optics Textiles Marine Plastics Telecom"
DIVISIONS = (
    "Research,International,Europe,Medical Systems,Lighting,Coatings,Licensing,Finance,Consumer Products"
    ",Patent Department,North America,Research and Development,Holding,Services,Semiconductors,Packaging"
)
FORMS = "Inc.,Ltd,Limited,N.V.,B.V.,GmbH,AG,S.A.,Corp.,Corporation,Co.,PLC,& Co. KG,,"


def organisation_names(count, seed=0):
    """Distinct names. Some share their first word, and many their last."""
    fake, rng, found = Faker(["en_US", "nl_NL", "de_DE"]), random.Random(seed), {}
    fake.seed_instance(seed)
    while len(found) < count:
        coined = "".join(rng.choice("bdfklmnprstvz") + rng.choice("aeiou") for _ in range(3)).title()
        letters = "".join(rng.choices("ABCDEFGHKLMNPRST", k=3))
        brand = rng.choice(
            [coined, coined, letters, fake.last_name(), f"{fake.last_name()} {fake.last_name()}"]
        )
        trade = rng.choice(TRADES.split())
        shapes = [
            brand,
            f"{brand} {trade}",
            f"{brand} {trade}",
            f"Royal {brand} {trade}",
            f"Vereinte {brand}",
        ]
        found[brand] = rng.choice([*shapes, f"University of {coined}", f"{brand} {trade} International"])
    return list(found.values())


def listed_companies():
    """The S&P 500's names, less the share classes that one company is listed under twice."""
    return sorted({row["Security"].split(" (")[0] for row in _read("sp500/2026-03-28.csv")})


def name_variants(originals, *, most=300, divisions=0.3, slips=0.3, seed=0):
    """Up to ``most`` spellings of each name, with legal forms, divisions and towns. Few have that many."""
    fake, rng, rows = Faker("en_US"), random.Random(seed), []
    fake.seed_instance(seed)
    for n, original in enumerate(originals):
        own, town, spellings = [*rng.sample(DIVISIONS.split(","), 5), fake.word().title()], fake.city(), {}
        for _ in range(min(most, int(4 * rng.paretovariate(0.8)) - 3)):
            parts = original.split()
            if len(parts) > 1 and parts[0] in ("Royal", "Vereinte", "The") and rng.random() < 0.4:
                parts = parts[1:]
            if len(parts) > 1 and parts[-2] not in ("of", "Royal", "Vereinte") and rng.random() < 0.3:
                parts = rng.choice([parts[:-1], [*parts[:-1], parts[-1][:4] + "."]])
            name = " ".join(parts)
            if rng.random() < divisions:
                division = rng.choice(own)
                name = rng.choice([f"{name} {division}"] * 5 + [f"{division}, a division of {name}"])
            while rng.random() < slips:
                name = _slip(name, rng) or name
            form = rng.choice(FORMS.split(","))
            name = f"{form} {name}" if rng.random() < 0.05 else f"{name} {form}"
            spellings[(f"{name}, {town}" if rng.random() < 0.1 else name).strip()] = None
        rows += [{"name": name, "entity": n} for name in spellings]
    rng.shuffle(rows)
    return rows


SMALL_TRADES = "Bakery Florists Garage Removals Lettings Tiling Surveyors Nursery Travel Cleaning Scaffolding"


def mixed_register(large, small, *, seed=0):
    """A few organisations with many variants, among many with one record. Some of those share a word."""
    fake, rng = Faker("en_GB"), random.Random(seed)
    fake.seed_instance(seed)
    originals = organisation_names(large, seed)
    words = [*(fake.last_name() for _ in range(small // 3)), *(name for name in originals if " " not in name)]
    places, names = [fake.city() for _ in range(small // 20)], {}
    shapes = ["{a} {t} Ltd", "{a} {t} Ltd", "{a} & {b} {t}", "{c} {t}", "{a} of {c}", "The {a} {t} Company"]
    while len(names) < small:
        (a, b), trade = rng.sample(words, 2), rng.choice(SMALL_TRADES.split())
        shape, place = rng.choice(shapes), rng.choice(places)
        name = shape.format(a=a, b=b, c=place, t=trade)
        names[name.removeprefix("The ").removesuffix(" Company").removesuffix(" Ltd")] = name
    rows = name_variants(originals, most=100, slips=0.2, seed=seed)
    rows += [{"name": name, "entity": large + n} for n, name in enumerate(names.values())]
    rng.shuffle(rows)
    return rows


def subsidiaries(count, *, most=400, new=0.3, seed=0):
    """Organisations whose records name many subsidiaries, each in only a few spellings."""
    fake, rng, rows = Faker("en_US"), random.Random(seed), []
    fake.seed_instance(seed)
    words = [*fake.words(600), *DIVISIONS.split(",") * 10, *TRADES.split() * 8]
    for n in range(count):
        brand = "".join(rng.choice("bdfklmnprstvz") + rng.choice("aeiou") for _ in range(3)).title()
        names, spellings = [brand], {}
        for _ in range(int(most / (n + 1) ** 0.8)):
            country = rng.choice(["", "", "", "", "Deutsche", "North American"])
            fresh = " ".join([country, brand, *rng.sample(words, rng.randint(1, 3))])
            names.append(name := fresh if rng.random() < new else rng.choice(names))
            name = _slip(name, rng) if rng.random() < 0.15 else name
            spellings[f"{name} {rng.choice(['BV', 'B.V.', 'NV', ''])}".strip()] = None
        rows += [{"name": name, "entity": n} for name in spellings]
    rng.shuffle(rows)
    return rows


INSTITUTIONS = (
    "{a} Institute for Applied {t} Research,Foundation for {t} and {u} Science,{c} University of Technology"
    ",University Medical Center {c},{a} & {b} {t},{a}-{b} {t} Works,National {t} Laboratory of {c},{a} {t}"
    ",{a} {t},{x} {t} Technologies,{x},{x} International,{c} {t} Company,{i} {t},{i} Holding,De {a} {t} Groep"
)


def applicant_names(count, *, most=400, seed=0):
    """Names as clerks write them on forms: long, in capitals, cut short, abbreviated, run together or turned
    round. Many are made of common words, and a large organisation has subsidiaries with long names.
    """
    fake, rng, rows = Faker(["en_GB", "nl_NL", "fr_FR"]), random.Random(seed), []
    fake.seed_instance(seed)
    trades, divisions, forms = TRADES.split(), DIVISIONS.split(","), FORMS.split(",")
    changes = [
        (0.15, lambda words: [word[: rng.randint(3, 6)] + "." if len(word) > 7 else word for word in words]),
        (0.07, lambda words: ["".join(words[:2]), *words[2:]]),
        (0.05, lambda words: [*words[1:], f", {words[0]}"]),
        (0.1, lambda words: [*words, rng.choice(["c/o", "te", "of"]), fake.city()]),
        (0.1, lambda words: " ".join(words)[:30].split()),
        (0.4, lambda words: _mistyped(" ".join(words).lower(), rng).split()),
        (0.15, lambda words: _mistyped(" ".join(words).lower(), rng).split()),
    ]
    for n in range(count):
        t, u = rng.sample(trades, 2)
        coined = "".join(rng.choice("bcdglmnrstvx") + rng.choice("aeiouy") for _ in range(rng.randint(2, 4)))
        letters = "".join(rng.choices("ABCDEFGHKLMNPRST", k=3))
        parts = {"a": fake.last_name(), "b": fake.last_name(), "c": fake.city(), "x": coined, "i": letters}
        shape, size = rng.choice(INSTITUTIONS.split(",")), min(most, int(5 * rng.paretovariate(0.8)) - 4)
        if "{u}" in shape and any(row["of"] == {t, u} for row in rows):
            continue
        name = shape.format(t=t, u=u, **parts)
        stem = name.split()[0] if shape[:3] in ("{x}", "{i}") else name
        family = [name, *(f"{stem} {' '.join(rng.sample(divisions, 2))}" for _ in range(size // 12))]
        for _ in range(size):
            words = [*rng.choice([name, rng.choice(family)]).split(), rng.choice(forms)]
            for chance, change in changes:
                words = change(words) if rng.random() < chance else words
            rows.append({"name": " ".join(words).upper(), "entity": n, "of": "{u}" in shape and {t, u}})
    rng.shuffle(rows)
    return rows
