"""Seeded files on which a second go could go wrong, and a way to compare what they leave."""

import random

from django.db import connection, transaction

from importer import import_file
from linking import db

# Ids differ between runs, so records are named by their values.
STATE = {
    "companies": """
        SELECT c.name, c.website, c.city, c.phone, p.name, p.website
        FROM crm_company c LEFT JOIN crm_company p ON p.id = c.parent_id""",
    "contacts": """
        SELECT c.email, first_name, last_name, c.city, o.name, o.website, ARRAY(
            SELECT name FROM crm_contact_tags JOIN crm_tag t ON t.id = tag_id
            WHERE contact_id = c.id ORDER BY 1
        ) FROM crm_contact c LEFT JOIN crm_company o ON o.id = c.company_id""",
    "tags": "SELECT name FROM crm_tag",
    "questions": """
        SELECT entity, kind, reason, state, anchor, content, jsonb_array_length(candidates)
        FROM linking_question""",
    # Two runs at the same moment may both store a row that they hold.
    "held": """
        SELECT DISTINCT number, cells, fingerprint, q.anchor, q.content FROM importer_heldrow h
        JOIN importer_heldrow_questions ON heldrow_id = h.id JOIN linking_question q ON q.id = question_id""",
}
NOTHING = {name: [] for name in STATE}


def state(execute=db.execute):
    return {name: sorted(execute(query), key=repr) for name, query in STATE.items()}


def books(run):
    """What a run says of itself."""
    run.refresh_from_db()
    return {
        "counts": (run.state, run.counts, run.keyless, run.links),
        "notes": list(run.notes.order_by("number", "kind").values_list("kind", "number")),
        "held": sorted(run.held_rows.values_list("number", flat=True)),
        "checkpoints": run.checkpoints.count(),
    }


def clean(resource, path, **options):
    """The state and the books after one undisturbed run, which is then taken back."""
    with transaction.atomic():
        run = import_file(resource, path, **options)
        connection.check_constraints()
        result = state(), books(run)
        transaction.set_rollback(True)
    return result


def contacts(seed, size, *, messy=True):
    """With ``messy``, some rows are held or rejected."""
    dice, rows = random.Random(seed), []
    for n in range(size):
        firm = dice.randrange(size // 5)
        company = dice.choice([f"Firm {firm},", f"Firm {firm},firm{firm}.example"])
        tags = ";".join(f"tag {dice.randrange(size // 8)}" for _ in range(dice.randrange(3)))
        rows.append(f"p{n}@mail.example,Name {n},,Oslo,{company},{tags}")
        if n % 7 == 0:
            rows.append(f"p{n}@mail.example,,Surname {n},,,,repeated")
        if n % 9 == 0:
            rows += [f",Walk-in {n % 4},,Ipoh,Firm {n % 4},,keyless"]
        if n % 20 == 0:
            rows += [f"{side}{n}@mail.example,,,,Twin {n},twin{n}-{side}.example," for side in "ab"]
        if n % 20 == 0 and messy:
            rows += [f"t{n}@mail.example,,,,Twin {n},,held", f",Walk-in,,,Twin {n},,"]
            rows += [f"p{n}@mail.example,,,Bergen,,,", f"not an address {n},,,,Nobody {n},,"]
    dice.shuffle(rows)
    return ["email,first_name,last_name,city,company,company_domain,tags", *rows]


def companies(seed, size, *, messy=True):
    dice, rows = random.Random(seed), []
    for n in range(size):
        parent = dice.choice(["", f"Firm {dice.randrange(n)}", f"Holding {n % 6}"]) if n else ""
        rows.append(f"Firm {n},{dice.choice(['', f'firm{n}.example'])},Oslo,,{parent}")
        if n % 7 == 0:
            rows.append(f"Firm {n},,,555 {n:04},")
        if n % 9 == 0:
            rows.append(f",,Ipoh {n % 4},,Firm {n % 4}")
        if n % 20 == 0:
            rows += [f"Twin {n},twin{n}-{side}.example,,," for side in "ab"]
        if n % 20 == 0 and messy:
            rows += [f"Child {n},,,,Twin {n}", f"Grandchild {n},,,,Child {n}"]
            rows += [f"Split {n},split{n}.example,{city},," for city in ("Oslo", "Bergen")]
            rows += [f"Bad {n},,{'x' * 300},,"]
    dice.shuffle(rows)
    return ["name,website,city,phone,parent", *rows]


FEEDS = {"contacts": contacts, "companies": companies}
