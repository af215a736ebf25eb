"""``LinkedResource``: a ``ModelResource`` whose imports are runs of this app."""

from typing import Any

from import_export.results import Result
from tablib import Dataset

from importer.compat.base import BaseResource


class LinkedResource(BaseResource):
    """Declared like a ``ModelResource``, with a ``Link`` for each relation::

    @importer.register("contacts")
    class ContactResource(importer.LinkedResource):
        company = importer.Link(name="company", website="company_domain")

        class Meta:
            model = Contact
            fields = ("email", "company")
            aliases = {"email": ["E-mail Address"]}
    """

    def import_data(
        self,
        dataset: Dataset,
        dry_run: bool = False,
        raise_errors: bool = False,
        use_transactions: bool | None = None,
        collect_failed_rows: bool = False,
        rollback_on_validation_errors: bool = False,
        **kwargs: Any,
    ) -> Result:
        """As django-import-export's. ``kwargs`` may also hold ``Options``, such as ``scope``."""
        from importer.runs.datasets import import_dataset  # slow to load, and most processes never need it

        return import_dataset(
            self,
            dataset,
            dry_run=dry_run,
            raise_errors=raise_errors,
            use_transactions=self.get_use_transactions() if use_transactions is None else use_transactions,
            collect_failed_rows=collect_failed_rows,
            rollback_on_validation_errors=rollback_on_validation_errors,
            arguments=kwargs,
        )
