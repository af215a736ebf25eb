from django.contrib import admin

from importer.admin import LinkedImportMixin
from linking.admin import LinkedAdminMixin
from tests.orderapp import imports, models


def importing(model, *resources):
    members = {"resource_classes": resources}
    admin.site.register(model, type(f"{model.__name__}Admin", (LinkedImportMixin, admin.ModelAdmin), members))


importing(models.SaleLine, imports.Lines, imports.UpdatingLines)
importing(models.Buyer, imports.Buyers)
importing(models.Shelf, imports.Shelves)
importing(models.State, imports.States)
importing(models.Desk, imports.DesksAndLands)
importing(models.Employee, imports.Payroll, imports.Temps, imports.Employees)


@admin.register(models.Land, models.Article, models.Sale)
class PlainAdmin(LinkedAdminMixin, admin.ModelAdmin):
    pass
