from django.contrib import admin

from importer.admin import LinkedImportMixin
from linking.admin import LinkedAdminMixin
from tests.tenantapp import resources
from tests.tenantapp.models import Customer, Label, Lead, Memo, Order, Parcel, Voucher


class ShopAdmin(LinkedImportMixin, admin.ModelAdmin):
    def get_linking_scope(self, request):
        return request.user.shops.first()


@admin.register(Customer)
class CustomerAdmin(ShopAdmin):
    resource_classes = [resources.CustomerResource]


@admin.register(Order)
class OrderAdmin(ShopAdmin):
    resource_classes = [resources.OrderResource]


@admin.register(Parcel)
class ParcelAdmin(LinkedImportMixin, admin.ModelAdmin):
    resource_classes = [resources.ParcelResource]


@admin.register(Label)
class LabelAdmin(LinkedAdminMixin, admin.ModelAdmin):
    pass


@admin.register(Lead)
class LeadAdmin(LinkedImportMixin, admin.ModelAdmin):
    resource_classes = [resources.LeadResource]

    def get_queryset(self, request):
        leads = super().get_queryset(request)
        return leads if request.user.is_superuser else leads.filter(owner=request.user.username)


@admin.register(Voucher)
class VoucherAdmin(LinkedImportMixin, admin.ModelAdmin):
    resource_classes = [resources.VoucherResource]


@admin.register(Memo)
class MemoAdmin(LinkedImportMixin, admin.ModelAdmin):
    resource_classes = [resources.MemoResource]
