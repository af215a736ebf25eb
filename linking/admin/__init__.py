"""The review pages: questions, remembered answers, duplicates and merges."""

from linking.admin.access import Viewer
from linking.admin.mixins import LinkedAdminMixin
from linking.admin.visible import Waiting, waiting

__all__ = ["LinkedAdminMixin", "Viewer", "Waiting", "waiting"]
