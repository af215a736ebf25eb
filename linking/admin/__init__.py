"""The review pages: questions, remembered answers, duplicates and merges."""

from django.contrib import admin

from linking.admin.access import Viewer
from linking.admin.answers import AnswerAdmin
from linking.admin.dashboard import Waiting, waiting
from linking.admin.duplicates import DuplicatesAdmin
from linking.admin.mixins import LinkedAdminMixin
from linking.admin.questions import QuestionAdmin
from linking.admin.unmerging import MergeAdmin
from linking.models import Answer, Merge, Question, StoredSuggestion

__all__ = ["LinkedAdminMixin", "Viewer", "Waiting", "register", "waiting"]


def register(site: admin.AdminSite) -> None:
    """Give a project's own ``AdminSite`` the review pages. The default site has them already."""
    site.register(Question, QuestionAdmin)
    site.register(Answer, AnswerAdmin)
    site.register(StoredSuggestion, DuplicatesAdmin)
    site.register(Merge, MergeAdmin)


register(admin.site)
