"""Someone who works through the import pages with Django's test client."""

import re
from html import unescape

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client, TestCase
from django.urls import reverse
from django.utils.html import strip_tags


def url(page, run):
    return reverse(f"admin:importer_run_{page}", args=[run.pk])


def text(response):
    return " ".join(unescape(strip_tags(response.content.decode())).split())


def downloaded(response):
    return b"".join(response.streaming_content).decode("utf-8-sig")


class Clerk:
    """``page`` is what they look at. With ``works`` off, no task is started."""

    def __init__(self, user, **client_options):
        self.user, self.client, self.page, self.works = user, Client(**client_options), None, True
        self.client.force_login(user)

    @property
    def run(self):
        return self.page.context["run"]

    @property
    def form(self):
        return self.page.context["form"]

    @property
    def text(self):
        return text(self.page)

    def open(self, path, **query):
        self.page = self.client.get(path, query or None, follow=True)
        return self

    def post(self, path, **data):
        with TestCase.captureOnCommitCallbacks(execute=self.works):
            self.page = self.client.post(path, data)
        return self.open(self.page.url) if self.page.status_code == 302 else self

    def upload(self, model, *lines, name="rows.csv", content=None, **data):
        file = SimpleUploadedFile(name, content or "\n".join(lines).encode())
        path = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_import")
        return self.post(path, file=file, **data)

    def preview(self, **changes):
        """Send the Columns form as it stands, but for ``changes``."""
        values = {field.name: field.value() for field in self.form if field.value()}
        return self.post(url("columns", self.run), **values | changes)

    def confirm(self):
        return self.post(url("confirm", self.run), seen=self.page.context["token"])

    def load(self, model, *lines, name="rows.csv", **options):
        return self.upload(model, *lines, name=name).preview(**options).confirm().run

    def do(self, action, run=None):
        return self.post(url(action, run or self.run))

    def follow(self, label):
        links = re.findall(r'<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>', self.page.content.decode(), re.DOTALL)
        target = unescape(next(href for href, words in links if label in strip_tags(words))).split("#")[0]
        return self.open(self.page.request["PATH_INFO"] + target if target.startswith("?") else target)

    @property
    def mapping(self):
        return [field.value() for field, _ in self.form.columns()]

    @property
    def listed(self):
        return list(self.page.context["cl"].result_list)
