import multiprocessing

import pytest

from needlr_core.store import Store
from tests.core.store.support import Desk, run_in_process


@pytest.fixture
async def store(store_url):
    async with Store(store_url) as store:
        yield store


@pytest.fixture
def ticket(store):
    return store.conversation("ticket")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def spawn(store_url, desk):
    """Starts a process for each `(conversation id, message, arguments)`, all at one moment."""
    context = multiprocessing.get_context("forkserver")  # It imports everything only once.
    context.set_forkserver_preload(["pytest", "tests.core.store.support", "psycopg"])
    started, barriers = [], []

    def spawn(*runs):
        barriers.append(context.Barrier(len(runs), timeout=60))
        shared = (store_url, desk.folder, barriers[-1])
        processes = [context.Process(target=run_in_process, args=(*shared, *run)) for run in runs]
        for process in processes:
            process.start()
            started.append(process)
        return processes

    yield spawn
    for process in started:
        process.kill()
        process.join()
