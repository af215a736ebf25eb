from linking.models.aliases import Alias, MergedId
from linking.models.bindings import Binding, FeedState, PassedOver
from linking.models.index import Change, DigestKey, IndexState, KeyEntry, Lock
from linking.models.jobs import BackgroundJob, Job
from linking.models.journal import JournalPage, Leftover
from linking.models.merges import Merge, MergePart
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
    "IndexState",
    "Job",
    "JournalPage",
    "KeyEntry",
    "Leftover",
    "Lock",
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
