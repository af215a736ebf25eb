import importer
from importer.crm.resources import ContactResource
from tests.compatapp.models import Book, Shelf


class BookResource(importer.LinkedResource):
    class Meta:
        model = Book


class ShelfResource(importer.LinkedResource):
    class Meta:
        model = Shelf
        fields = ("code",)


class SignedContactResource(ContactResource):
    """Its hooks need an argument of the resource, one of the import, and what an earlier hook left."""

    def __init__(self, owner):
        super().__init__()
        self.owner = owner

    def before_import_row(self, row, **kwargs):
        self.source = row["source"]
        row["city"] = row["city"] + "!"

    def before_save_instance(self, instance, row, **kwargs):
        instance.last_name = f"{self.owner.username}/{kwargs['user'].username}/{self.source}"
