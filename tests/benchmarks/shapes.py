"""Inputs that are dense with namesakes and repeats: ``python -m tests.benchmarks.shapes NAME SIZE``.

Each prints the seconds of its work, without start-up, and checks what came of it.
"""

import sys
import time

import django

django.setup()

from importer.crm.models import Company, Contact  # noqa: E402
from linking import review  # noqa: E402
from tests.imports import load, outcomes  # noqa: E402

SHAPES = {}


def shape(title, size):
    """``size`` is the small one. The function yields once, when what is to be timed begins."""

    def register(function):
        SHAPES[function.__name__] = (title, size, function)

    return register


@shape("one company name with many domains, twice", 2_400)
def domains(size):
    yield
    lines = ["email,company,company_domain", *(f"p{n}@x.example,Acme,a{n}.example" for n in range(size))]
    assert outcomes(load("contacts", *lines)) == {"created": size}
    assert outcomes(load("contacts", *lines)) == {"unchanged": size}


@shape("rows among as many stored namesakes", 1_000)
def namesakes(size):
    Company.objects.bulk_create(Company(name="Acme", city=f"Town {n}") for n in range(size))
    yield
    run = load("companies", "name,city", *(f"Acme,City {n}" for n in range(size)))
    assert outcomes(run) == {"held": size}


@shape("different rows with one e-mail, kept separate", 3_200)
def separate(size):
    yield
    load("contacts", "email,city", *(f"jo@x.example,City {n}" for n in range(size)))
    assert review.answer(review.open_questions().get().pk, "separate").rows == {"created": size}


@shape("one answer for rows held on 30 nights", 100)
def nights(size):
    first, _ = Company.objects.bulk_create([Company(name="Acme"), Company(name="Acme")])
    for _ in range(30):
        load("contacts", "email,company", *(f"p{n}@x.example,Acme" for n in range(size)))
    yield
    assert review.answer(review.open_questions().get().pk, "record", record=first.pk).rows == {
        "created": size
    }


@shape("identical rows with no key, then twice as many", 6_000)
def keyless(size):
    yield
    load("contacts", "first_name,city", *["Jo,Oslo"] * size)
    load("contacts", "first_name,city", *["Jo,Oslo"] * (2 * size))
    assert Contact.objects.count() == 2 * size


if __name__ == "__main__":
    steps = SHAPES[sys.argv[1]][2](int(sys.argv[2]))
    next(steps)
    start = time.perf_counter()
    next(steps, None)
    print(time.perf_counter() - start)
