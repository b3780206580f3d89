import pytest

from needlr_core.store import Store
from tests.core.store.support import LEASE, Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
async def store(store_url):
    async with Store(store_url, lease=LEASE) as store:
        yield store
