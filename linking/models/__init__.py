from linking.models.history import JournalPage, Leftover, Merge, MergedId, MergePart
from linking.models.index import (
    Alias,
    Binding,
    Change,
    DigestKey,
    FeedState,
    FirstNames,
    IndexState,
    KeyEntry,
    PassedOver,
)
from linking.models.jobs import BackgroundJob, Job
from linking.models.questions import Answer, Question
from linking.models.suggestions import BatchGroup, MergeBatch, Pair, Scan, StoredSuggestion

__all__ = [
    "Alias",
    "Answer",
    "BackgroundJob",
    "BatchGroup",
    "Binding",
    "Change",
    "DigestKey",
    "FeedState",
    "FirstNames",
    "IndexState",
    "Job",
    "JournalPage",
    "KeyEntry",
    "Leftover",
    "Merge",
    "MergeBatch",
    "MergePart",
    "MergedId",
    "Pair",
    "PassedOver",
    "Question",
    "Scan",
    "StoredSuggestion",
]
