from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.core.signals import setting_changed
from django.db.models.signals import post_migrate, pre_migrate
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import pgettext_lazy

from linking import messages, normalise
from linking.conf import setting
from linking.languages import ActiveLanguage

NORMALISER_SETTINGS = (
    "PHONE_REGION",
    "SHARED_HOSTS_ADD",
    "SHARED_HOSTS_REMOVE",
    "FREE_MAIL_ADD",
    "FREE_MAIL_REMOVE",
)


class LinkingConfig(AppConfig):
    name = "linking"
    verbose_name = pgettext_lazy("section of the admin", "Review")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from linking import objections  # noqa: F401  (stored notes have its messages)
        from linking.checks import check_driver, check_entities, check_tables
        from linking.index.following import before_migrate
        from linking.index.migrating import after_migrate
        from linking.resolving import problems  # noqa: F401  (stored notes have its messages)

        messages.language = ActiveLanguage()
        configure_normalisers()
        setting_changed.connect(configure_normalisers)
        autodiscover_modules("entities")
        checks.register(check_entities, checks.Tags.models)
        checks.register(check_driver, checks.Tags.compatibility)
        checks.register(check_tables, checks.Tags.database)
        pre_migrate.connect(before_migrate, sender=self)
        post_migrate.connect(after_migrate, sender=self)


def configure_normalisers(**_: Any) -> None:
    normalise.configure(**{name.lower(): setting(name) for name in NORMALISER_SETTINGS})
