"""The links of rows that a person has discarded. They have no say in what other rows' links write."""

from importer.rows import Batch
from linking import bindings, db
from linking.models import Binding
from linking.resolving.claims import Claim
from linking.resolving.context import Context


class Discarded:
    """Is shown all batches first, since a link is planned along with those of other chunks."""

    def __init__(self, context: Context) -> None:
        stored = db.rows_of(Binding).filter(entity=context.root.entity.label, kind=Binding.Kind.DISCARDED)
        self.context, self._is_possible = context, context.links_say_more and stored.exists()
        self._of_others: set[Claim] = set()

    def recognise(self, batch: Batch) -> None:
        """Keep ``context.discarded_links`` up to date."""
        if not self._is_possible:
            return
        digests = {row: row.discarded_under() for row in batch.rows(self.context) if not row.problems}
        found = bindings.look_up(set().union(*digests.values()))
        discarded = {one.digest for one in found if one.kind == Binding.Kind.DISCARDED}
        for row, own in digests.items():
            claims = self._of_others if own.isdisjoint(discarded) else self.context.discarded_links
            claims.update(row.below())
        self.context.discarded_links -= self._of_others
