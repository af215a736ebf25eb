"""An admin site with django-import-export's own mixin."""

from django.contrib import admin
from django.urls import path
from import_export.admin import ImportExportModelAdmin

from importer.crm.models import Contact
from importer.crm.resources import ContactResource
from tests.compatapp.models import Book
from tests.compatapp.resources import BookResource

site = admin.AdminSite()  # named like the default one, as a project's own often is
site.register(Contact, ImportExportModelAdmin, resource_classes=[ContactResource])
site.register(Book, ImportExportModelAdmin, resource_classes=[BookResource])

urlpatterns = [path("admin/", site.urls)]
