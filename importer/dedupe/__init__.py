"""Find, explain and consolidate the duplicates within files. No database is involved."""

from importer.dedupe.results import Count, Explanation, Group, Origin, Result, RuleEffect
from importer.dedupe.service import dedupe_file
from importer.dedupe.settings import Settings

__all__ = ["Count", "Explanation", "Group", "Origin", "Result", "RuleEffect", "Settings", "dedupe_file"]
