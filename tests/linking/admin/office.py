"""A project that has only an ``AdminSite`` of its own."""

from django.contrib import admin
from django.urls import path

import linking.admin
from tests.tenantapp.admin import ShopAdmin
from tests.tenantapp.models import Customer, Order

office = admin.AdminSite(name="office")
office.register([Customer, Order], ShopAdmin)
linking.admin.register(office)

urlpatterns = [path("office/", office.urls)]
