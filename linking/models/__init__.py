from linking.models.aliases import Alias, MergedId
from linking.models.index import Change, IndexState, KeyEntry, Lock
from linking.models.pairs import Pair
from linking.models.questions import Answer, Question

__all__ = ["Alias", "Answer", "Change", "IndexState", "KeyEntry", "Lock", "MergedId", "Pair", "Question"]
