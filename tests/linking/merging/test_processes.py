"""Merges beside other writers, in real processes."""

import json
import time

import pytest
from django.db import connection, transaction

from importer.crm.models import Company, Contact
from linking import index, lock
from linking.entities import entity_for
from linking.merging import merge, unmerge
from tests.faults.support import deadlocks
from tests.linking.merging.support import clubs, sql
from tests.mergeapp.models import Player, Team
from tests.processes import manage

pytestmark = pytest.mark.django_db(transaction=True)

BLOCKED = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"


@pytest.mark.parametrize("target", ["loser", "folded row"])
def test_a_row_that_is_being_inserted_is_waited_for_and_moved(target):
    keep, lose = clubs("Ajax", "Ajax")
    ours, theirs = (Team.objects.create(club=club, name="A") for club in (keep, lose))
    with transaction.atomic():
        team = Team.objects.create(club=lose, name="B") if target == "loser" else theirs
        player = Player.objects.create(team=team)
        connection.check_constraints()
        process = manage("merge_records", "mergeapp.Club", keep.pk, lose.pk)
        while process.poll() is None and not sql(BLOCKED):
            time.sleep(0.05)
        assert process.poll() is None
    _, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    player.refresh_from_db()
    assert (player.team, player.team.club) == (team if target == "loser" else ours, keep)


def test_merges_beside_imports_leave_no_dangling_link(tmp_path):
    pairs = [[Company.objects.create(name=f"{side} {n}") for side in ("Acme", "Tern")] for n in range(20)]
    names = [company.name for pair in pairs for company in pair]
    imports, before = [], deadlocks()
    for feed in range(3):
        rows = [f"p{feed}-{n}@mail.example,{names[n % len(names)]}" for n in range(2000)]
        path = tmp_path / f"{feed}.csv"
        path.write_text("\n".join(["email,company", *rows[:: (-1) ** feed]]))
        imports.append(manage("import_file", "contacts", path, "--json"))

    def merge_all():
        return [merge(Company, keep, [lose], takes={"name": keep}) for keep, lose in pairs]

    standing = merge_all()
    while any(process.poll() is None for process in imports):
        for done in standing:
            unmerge(done)
        standing = merge_all()

    for process in imports:
        out, err = process.communicate()
        assert (process.returncode, json.loads(out or "{}").get("created")) == (0, 2000), err
    assert list(Company.objects.order_by("pk")) == [keep for keep, _ in pairs]
    for email, company in Contact.objects.values_list("email", "company"):
        assert company == pairs[int(email.split("@")[0].split("-")[1]) % len(names) // 2][0].pk
    assert deadlocks() == before
    assert lock.write("a test", lambda: index.drift(entity_for(Company))) == 0
