"""Forgetting the personal data of past merges."""

from datetime import datetime

from linking import db, lock
from linking.models import Merge


def prune(before: datetime, dry_run: bool = False) -> int:
    """Drop the snapshots of older merges, and return how many. Their aliases and ids stay."""
    old = db.rows_of(Merge).filter(merged_at__lt=before, snapshot__isnull=False)
    return old.count() if dry_run else lock.write("pruning merges", lambda: old.update(snapshot=None))
