from django.contrib import admin

from importer import LinkedImportMixin
from importer.crm.models import Company, Contact, Product, Tag
from importer.crm.resources import CompanyResource, ContactResource, ProductResource
from linking.admin import LinkedAdminMixin


@admin.register(Company)
class CompanyAdmin(LinkedImportMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    resource_classes = [CompanyResource]
    list_display = ("__str__", "website", "phone", "city", "parent")
    list_select_related = ("parent",)
    search_fields = ("name", "website", "email", "city")
    autocomplete_fields = ("parent",)
    ordering = ("name",)


@admin.register(Contact)
class ContactAdmin(LinkedImportMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    resource_classes = [ContactResource]
    list_display = ("__str__", "email", "phone", "city", "company")
    list_select_related = ("company",)
    search_fields = ("email", "first_name", "last_name", "company__name")
    autocomplete_fields = ("company", "tags")


@admin.register(Product)
class ProductAdmin(LinkedImportMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    resource_classes = [ProductResource]
    list_display = ("sku", "name", "qty", "price", "available_on", "active")
    list_filter = ("active",)
    search_fields = ("sku", "name")


@admin.register(Tag)
class TagAdmin(LinkedAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    search_fields = ("name",)
    ordering = ("name",)
