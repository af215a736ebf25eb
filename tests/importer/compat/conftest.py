import pytest

from tests.compatapp.models import Author, Book, Genre


@pytest.fixture
def book(db):
    """One stored book, and an author and a genre to spare."""
    ann, _ = (Author.objects.create(name=name) for name in ("Ann", "Bo"))
    crime, _ = (Genre.objects.create(name=name) for name in ("Crime", "Poetry"))
    book = Book.objects.create(isbn="1", title="Old", shop="north", copies=3, author=ann)
    book.genres.add(crime)
    return book
