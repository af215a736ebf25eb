from linking.models.aliases import Alias, MergedId
from linking.models.bindings import Binding, FeedState, PassedOver
from linking.models.index import Change, IndexState, KeyEntry, Lock
from linking.models.jobs import BackgroundJob, Job
from linking.models.journal import JournalPage
from linking.models.merges import Merge, MergePart
from linking.models.pairs import Pair
from linking.models.questions import Answer, Question
from linking.models.suggestions import Scan, StoredSuggestion

__all__ = [
    "Alias",
    "Answer",
    "BackgroundJob",
    "Binding",
    "Change",
    "FeedState",
    "PassedOver",
    "IndexState",
    "Job",
    "JournalPage",
    "KeyEntry",
    "Lock",
    "Merge",
    "MergePart",
    "MergedId",
    "Pair",
    "Question",
    "Scan",
    "StoredSuggestion",
]
