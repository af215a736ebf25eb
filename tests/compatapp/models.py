"""A bookshop, as a site that already uses django-import-export might have. Only ``Shelf`` is an entity."""

from django.db import models


class Author(models.Model):
    name = models.CharField(max_length=50)

    def __str__(self):
        return self.name


class Genre(models.Model):
    name = models.CharField(max_length=50)

    def __str__(self):
        return self.name


class Book(models.Model):
    isbn = models.CharField(max_length=20, blank=True)
    title = models.CharField(max_length=50, blank=True)
    shop = models.CharField(max_length=20, blank=True)
    copies = models.IntegerField(null=True, blank=True)
    weight = models.DecimalField(max_digits=20, decimal_places=3, null=True, blank=True)
    rating = models.FloatField(null=True, blank=True)
    published = models.DateField(null=True, blank=True)
    sold_at = models.DateTimeField(null=True, blank=True)
    opens = models.TimeField(null=True, blank=True)
    length = models.DurationField(null=True, blank=True)
    extra = models.JSONField(null=True, blank=True)
    in_print = models.BooleanField(default=True)
    added = models.DateTimeField(auto_now_add=True)
    author = models.ForeignKey(Author, models.SET_NULL, null=True, blank=True, related_name="books")
    genres = models.ManyToManyField(Genre, blank=True, related_name="books")

    def __str__(self):
        return f"{self.title} by {self.author}"


class Shelf(models.Model):
    shop = models.CharField(max_length=20)
    code = models.CharField(max_length=20)

    def __str__(self):
        return self.code
