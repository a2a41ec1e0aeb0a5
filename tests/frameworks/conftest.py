"""Fixtures of the tests in which real frameworks write and load what $STAGE_PROGRAM handles.

The frameworks run under $STAGE_FRAMEWORKS_PYTHON, which scripts/test installs.
"""

import os
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from frameworks.worker import Worker
from support.site import Site


def pytest_itemcollected(item):
    """In a parallel run they stay together, so that they share a worker and take one core."""
    item.add_marker(pytest.mark.xdist_group("frameworks"))


def pytest_collection_modifyitems(items):
    """That group is the longest task, so it starts first."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.fixture(scope="session")
def worker():
    with closing(Worker(os.environ["STAGE_FRAMEWORKS_PYTHON"])) as worker:
        yield worker


@pytest.fixture(params=["uring", "threads"])
def engine(request):
    return request.param


@pytest.fixture
def site(engine):
    with ExitStack() as cleanup:
        root = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stage-frameworks-"))
        program = Path(shutil.copy(os.environ["STAGE_PROGRAM"], root))
        yield Site(program, engine, Path(root).resolve(), None, cleanup)


@pytest.fixture
def run(site):
    """Where a trainer is to write."""
    (site.scratch / "runs").mkdir()
    return site.scratch / "runs/ft"
