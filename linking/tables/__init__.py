"""Two ways to create and update many records. The model decides which one is right."""

from linking.tables.behaviour import has_clean, saves_plainly
from linking.tables.bulk import BulkTable
from linking.tables.saving import SavingTable

__all__ = ["BulkTable", "SavingTable", "Table", "has_clean", "saves_plainly"]

Table = BulkTable | SavingTable
