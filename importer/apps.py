from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _


class ImporterConfig(AppConfig):
    name = "importer"
    verbose_name = _("Imports")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from importer import held, renames, reopening, undo
        from importer.checks import check_resources
        from linking import review
        from linking.history.links import asking_through_defaults
        from linking.history.reverting import dropping_traces
        from linking.index.renaming import relabelled

        checks.register(check_resources, checks.Tags.models)
        review.closed.connect(held.release)
        review.reopened.connect(reopening.hold_again)
        review.counting.connect(held.count)
        dropping_traces.connect(undo.drop_traces)
        asking_through_defaults.connect(undo.through_defaults)
        relabelled.connect(renames.relabel)
