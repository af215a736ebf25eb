"""Runs inside an installed site, as ``visit(model, file)``: imports through the admin and opens its pages."""

import re

from django.contrib import admin
from django.contrib.auth import get_user_model
from django.contrib.staticfiles import finders
from django.test import Client
from django.test.utils import setup_test_environment
from django.urls import reverse


def checked(page):
    assert page.status_code == 200, (page.request["PATH_INFO"], page.status_code)
    for asset in re.findall(r'(?:href|src)="/static/([^"]+)"', page.content.decode()):
        assert finders.find(asset), asset
    return page


def upload(client, model, path):
    with open(path, "rb") as file:
        page = checked(client.post(address(model, "import"), {"file": file}, follow=True))
    run = page.context["run"]
    choices = {field.name: field.value() for field in page.context["form"] if field.value()}
    page = checked(client.post(address(run, "columns", run.pk), choices, follow=True))
    run, seen = page.context["run"], {"seen": page.context["token"]}
    return checked(client.post(address(run, "confirm", run.pk), seen, follow=True)).context["run"]


def address(model, page, *args):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


def visit(model, path):
    """Returns the run."""
    setup_test_environment()
    client = Client()
    client.force_login(get_user_model().objects.create_superuser("admin"))
    run = upload(client, model, path)
    checked(client.get(reverse("admin:index")))
    for listed in admin.site._registry:
        checked(client.get(address(listed, "changelist"), follow=True))
    checked(client.get(address(model, "change", model.objects.earliest("pk").pk)))
    checked(client.get(address(model, "export")))
    return run
