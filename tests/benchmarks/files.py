"""Generated inputs. Each function gives the header and then the rows, the same every time."""

import csv
from datetime import date, timedelta
from random import Random

SPELLINGS = [str] * 7 + [str.upper, str.lower, lambda name: " " + "  ".join(name.split()) + " "]


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def contacts(count, mail="firm", city=lambda n: "Oslo"):
    """Twenty contacts to a company, two of 50 tags each, and three names in ten spelt otherwise."""
    pick = Random(count)
    yield ["email", "first_name", "last_name", "phone", "city", "company", "company_domain", "tags"]
    for n in range(count):
        firm = pick.randrange(max(count // 20, 1))
        site = f"firm{firm}.example"
        names = [f"Firm {firm} Corp", *(f"tag {tag}" for tag in pick.sample(range(50), 2))]
        company, *tags = (pick.choice(SPELLINGS)(name) for name in names)
        person = [f"p{n}@{mail}{firm}.example", f"First{n % 1009}", f"Last{n % 10007}"]
        website = f"https://www.{site}/" if pick.getrandbits(1) else site
        yield [*person, f"+1 415 {200 + n % 799} {n % 9999:04}", city(n), company, website, ",".join(tags)]


def products(count):
    """Four columns in six are no text."""
    pick = Random(count)
    yield ["sku", "name", "qty", "price", "available_on", "active"]
    for n in range(count):
        day = date(2020, 1, 1) + timedelta(pick.randrange(2000))
        yield [
            f"S{n}",
            f"Item {n % 5000}",
            pick.randrange(10_000),
            pick.randrange(10**6) / 100,
            day,
            n % 2 == 0,
        ]


def orders(count):
    """Four lines to an order, twenty to a customer and ten to an item; 500 cities and 1,000 albums."""
    pick = Random(count)
    yield [
        "order",
        "date",
        "customer",
        "customer_name",
        "city",
        "country",
        "sku",
        "item",
        "artist",
        "album",
        "qty",
    ]
    for number in range(count // 4):
        buyer = pick.randrange(count // 20)
        city, country = divmod(buyer % 500, 25)
        day = f"2026-{number % 12 + 1:02}-{number % 28 + 1:02}"
        sale = [f"SO-{number}", day, f"C{buyer}", f"Customer {buyer}", f"City {city}", f"Country {country}"]
        for sku in pick.sample(range(count // 10), 4):
            artist, album = divmod(sku % 1000, 5)
            yield [*sale, f"T{sku}", f"Track {sku}", f"Artist {artist}", f"Album {album}", pick.randint(1, 8)]
