import pytest

from tests.imports import row_by_row


@pytest.fixture(params=["bulk", "row by row"])
def writer(request, db):
    """Runs a test with each of the two writers."""
    with row_by_row(request.param != "bulk"):
        yield request.param
