import pytest

from linking.normalise import configuration


@pytest.fixture(autouse=True)
def default_configuration(monkeypatch):
    monkeypatch.setattr(configuration, "current", configuration.Configuration())
