"""How the review pages learn of held rows, which another app keeps."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Aggregate, Max, Model, QuerySet, Value

from linking.admin.access import Viewer
from linking.models import Question


@dataclass(frozen=True)
class Sample:
    """Some of the rows that one file has waiting, each with its number."""

    file: str
    url: str
    header: list[str]
    rows: list[tuple[int, list[str]]]


class Holder:
    """Holds no rows. The app that does calls ``plug_in`` with a subclass."""

    def visible(self, viewer: Viewer, questions: QuerySet[Question]) -> QuerySet[Question]:
        """The questions of which the viewer may see every row."""
        return questions if viewer.user.is_superuser else questions.none()

    def of_run(self, questions: QuerySet[Question], run: int) -> QuerySet[Question]:
        return questions.none()

    def row_count(self) -> Aggregate:
        """An aggregate over questions: how many rows wait for them."""
        return Max(Value(0), default=0)

    def models(self, questions: Collection[int]) -> set[type[Model]]:
        """The models that answering these questions imports."""
        return set()

    def samples(self, viewer: Viewer, question: Question) -> list[Sample]:
        return []

    def own_values(self, question: Question) -> dict[str, str]:
        """If the question is which record some rows are, their first cells by field."""
        return {}

    def settled_rows(self, viewer: Viewer) -> int:
        """How many rows still wait although their questions have closed. A sweep releases them."""
        return 0

    def imported_since(self, time: datetime) -> bool:
        return False


_holders = [Holder()]


def plug_in(holder: Holder) -> None:
    _holders.append(holder)


def holder() -> Holder:
    return _holders[-1]
