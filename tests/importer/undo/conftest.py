import pytest


@pytest.fixture(autouse=True)
def _database(db):
    pass


@pytest.fixture(params=["whole", "one by one"])
def any_batch(request, monkeypatch):
    """How the records fall into batches must not show in the result."""
    if request.param == "one by one":
        monkeypatch.setattr("linking.history.reverting.BATCH", 1)
