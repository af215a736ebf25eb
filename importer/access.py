"""What the person behind a run may see and do."""

from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils.module_loading import import_string

if TYPE_CHECKING:
    from importer.models import Run


class Access:
    """No limits, as for an operator at the command line.

    A run names a subclass in ``Run.access``, so that a worker and a later answer apply the same limits.
    """

    def __init__(self, run: "Run", who: dict[str, Any] | None = None) -> None:
        self.run, self.who = run, who or run.access

    @staticmethod
    def of(run: "Run", who: dict[str, Any] | None = None) -> "Access":
        """``who`` describes another person than the one who started the run, as ``Run.access`` would."""
        who = who or run.access
        kind: type[Access] = import_string(who["class"]) if "class" in who else Access
        return kind(run, who)

    @property
    def is_gone(self) -> bool:
        """Whether the person no longer exists, so that the run can release no row."""
        return False

    def check(self) -> None:
        """Raises ``Refused`` if a worker must not take the run up any more."""

    def may(self, action: str, model: type[models.Model]) -> bool:
        """Whether a link may ``add`` or ``change`` (fill) a record of this model, or a report ``view`` it."""
        return True

    def visible(self, model: type[models.Model]) -> models.QuerySet[Any] | None:
        """The records that rows may match, if not all. A match among the others asks."""
        return None

    def hook_arguments(self) -> dict[str, Any]:
        """Keyword arguments for the resource's hooks, such as ``user``."""
        return {}
