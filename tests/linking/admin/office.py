"""A project that has only an ``AdminSite`` of its own."""

from django.contrib import admin
from django.urls import path

import linking.admin
from importer.admin import RunAdmin
from importer.models import Run
from tests.tenantapp.admin import CustomerAdmin, OrderAdmin
from tests.tenantapp.models import Customer, Order

office = admin.AdminSite(name="office")
office.register(Customer, CustomerAdmin)
office.register(Order, OrderAdmin)
office.register(Run, RunAdmin)
linking.admin.register(office)

urlpatterns = [path("office/", office.urls)]
