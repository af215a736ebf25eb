"""Questions for a person, and their remembered answers."""

from linking.review.answers import (
    Answered,
    answer,
    answer_all,
    join,
    may_join,
    standing_answers,
    topics_of,
    withdraw,
)
from linking.review.asking import ask
from linking.review.questions import (
    Released,
    closed,
    count_rows,
    counting,
    needless,
    note_merge,
    open_questions,
    settle_since,
    sweep,
    sweep_after,
)
from linking.review.reopening import reopen, reopened

__all__ = [
    "Answered",
    "Released",
    "answer",
    "answer_all",
    "ask",
    "closed",
    "count_rows",
    "counting",
    "join",
    "may_join",
    "needless",
    "note_merge",
    "open_questions",
    "reopen",
    "reopened",
    "settle_since",
    "standing_answers",
    "sweep",
    "sweep_after",
    "topics_of",
    "withdraw",
]
