from django.apps import AppConfig
from django.core import checks


class ImporterConfig(AppConfig):
    name = "importer"
    verbose_name = "Imports"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from importer import held
        from importer.checks import check_resources
        from importer.models import HeldRow, RowTrace, Run
        from linking import review
        from linking.index.following import followers

        checks.register(check_resources, checks.Tags.models)
        review.closed.connect(held.release)
        review.counting.connect(held.count)
        followers.update({Run: (), HeldRow: (), RowTrace: ()})
