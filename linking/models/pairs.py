from django.db import models

from linking.models.base import Model


class Pair(Model):
    """Two records that matching noticed together, or that a person said are not duplicates.

    ``left`` sorts before ``right`` as text.
    """

    entity = models.TextField(db_collation="C")
    left = models.TextField(db_collation="C")
    right = models.TextField(db_collation="C")
    key = models.TextField(blank=True, help_text="The key by which a reference to one also fitted the other.")
    dismissed_at = models.DateTimeField(null=True)
    dismissed_by = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        constraints = (models.UniqueConstraint(fields=["entity", "left", "right"], name="linking_pair_once"),)

    def __str__(self) -> str:
        return f"{self.entity} {self.left} and {self.right}"
