"""Ways to set up questions and merges, and to read pages."""

import html
import re

from django.contrib.messages import get_messages
from django.urls import reverse

from linking.models import Question
from tests import seeded
from tests.imports import load
from tests.tenantapp.factories import CustomerFactory


def url(name, *args):
    return reverse(f"admin:linking_{name}", args=args)


def text_of(response):
    """The page's own content as a person reads it."""
    content = response.content.decode().partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", content)).split())


def said(response):
    return " ".join(str(message) for message in get_messages(response.wsgi_request))


def hidden(response):
    """The hidden fields of the page's content, as a browser would post them."""
    fields = {}
    content = response.content.decode().partition("<main")[2]
    for name, value in re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', content):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields


def orders(shop, *customers, **options):
    """Import an order for each customer's name."""
    lines = (f'N{seeded.number()},"{customer}"' for customer in customers)
    return load("shop-orders", "number,customer", *lines, scope=shop.pk, **options)


def latest():
    return Question.objects.latest("pk")


def in_doubt(shop, name="Ann Lee", rows=1, cities=("Ipoh", "Penang")):
    """A question between namesakes, and those."""
    namesakes = [CustomerFactory(shop=shop, name=name, city=city) for city in cities]
    orders(shop, *[name.replace('"', '""')] * rows)
    return latest(), namesakes


def missing(shop, *names):
    orders(shop, *names, missing={"customer": "hold"})
    return latest()


def in_conflict(shop):
    lines = ("Bo,bo@mail.example,Ipoh", "Bob,bo@mail.example,Penang")
    load("shop-customers", "name,email,city", *lines, scope=shop.pk)
    return latest()
