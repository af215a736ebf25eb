"""How often a file that is not Unicode is misread: ``python -m tests.benchmarks.encodings [SEED]``.

Faker makes the names, streets and companies. Each file has some of the columns, a tenth of the files are
in capitals, and none is plain ASCII. A file is misread if any of its characters comes out wrong.
"""

import io
import random
import sys

from faker import Faker

from importer.reading.encoding import encoding_of
from importer.reading.source import Content
from linking.errors import Refused

WESTERN = ["es_ES", "fr_FR", "de_DE", "pt_PT", "it_IT", "sv_SE"]
# Each file of a language takes its rows from one of its lists of locales.
LANGUAGES = {
    "Spanish": ("cp1252", [["es_ES"], ["es_MX"]]),
    "French": ("cp1252", [["fr_FR"]]),
    "German": ("cp1252", [["de_DE"], ["de_AT"]]),
    "Portuguese": ("cp1252", [["pt_PT"], ["pt_BR"]]),
    "Italian": ("cp1252", [["it_IT"]]),
    "Nordic": ("cp1252", [["sv_SE"], ["da_DK"], ["no_NO"], ["fi_FI"]]),
    "Western, mixed": ("cp1252", [WESTERN]),
    "Polish": ("cp1250", [["pl_PL"]]),
    "Czech": ("cp1250", [["cs_CZ"]]),
    "Hungarian": ("cp1250", [["hu_HU"]]),
    "Russian": ("cp1251", [["ru_RU"]]),
    "Japanese": ("cp932", [["ja_JP"]]),
    "Chinese": ("gb18030", [["zh_CN"]]),
}
FILES = {1: 500, 20: 500, 200: 200, 2000: 50}  # by number of rows
COLUMNS = [(0, 1, 2), (1, 2), (0, 1, 2, 3), (5, 4, 3), (0, 1, 2, 3, 4, 5)]


def people(locale, seed, count=4000):
    fake = Faker(locale)
    fake.seed_instance(seed)
    makers = fake.email, fake.first_name, fake.last_name, fake.city, fake.street_address, fake.company
    return [[make().replace("\n", " ") for make in makers] for _ in range(count)]


def make_file(pool, rows, encoding, rng):
    while True:
        columns, separator = rng.choice(COLUMNS), rng.choice(",;")
        text = "".join(separator.join(row[at] for at in columns) + "\r\n" for row in rng.sample(pool, rows))
        data = (text.upper() if rng.random() < 0.1 else text).encode(encoding, "ignore")
        if not data.isascii():
            return data


def is_misread(data, encoding):
    try:
        return data.decode(encoding_of(Content(io.BytesIO(data)))) != data.decode(encoding)
    except (Refused, UnicodeError):
        return True


def main(seed):
    print(f"{'rows':<16}" + "".join(f"{rows:>8}" for rows in FILES))
    for language, (encoding, choices) in LANGUAGES.items():
        rng = random.Random(seed)
        pools = [[row for locale in locales for row in people(locale, seed)] for locales in choices]
        rates = [
            sum(is_misread(make_file(rng.choice(pools), rows, encoding, rng), encoding) for _ in range(count))
            / count
            for rows, count in FILES.items()
        ]
        print(f"{language:<16}" + "".join(f"{rate:>8.1%}" for rate in rates), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 7)
