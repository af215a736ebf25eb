from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView
from django_tasks_db.models import DBTaskResult

admin.site.site_url = None  # there is only the admin
admin.site.unregister(DBTaskResult)  # the runs and the review pages say how their tasks stand

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
]
