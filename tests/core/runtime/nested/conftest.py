import pytest

from tests.support.office import OFFICE


@pytest.fixture
def office(declare):
    return declare(OFFICE)
