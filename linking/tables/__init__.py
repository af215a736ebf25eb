"""Two ways to create and update many records. The model decides which one is right."""

from django.db import models

from linking.tables.behaviour import has_clean, saves_plainly
from linking.tables.bulk import BulkTable
from linking.tables.saving import SavingTable

__all__ = ["BulkTable", "SavingTable", "Table", "has_clean", "saves_plainly", "table_for"]

Table = BulkTable | SavingTable


def table_for(model: type[models.Model]) -> Table:
    return BulkTable(model) if saves_plainly(model) and not has_clean(model) else SavingTable(model)
