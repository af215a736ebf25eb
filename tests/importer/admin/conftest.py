import pytest

from tests.importer.admin.clerk import Clerk


@pytest.fixture
def clerk(admin_user):
    return Clerk(admin_user)
