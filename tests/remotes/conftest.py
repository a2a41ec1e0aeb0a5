"""Fixtures of the tests that reach a real OpenSSH and a real S3 server, both on loopback."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.remote import KINDS, Far
from support.s3 import s3
from support.samples import write_model
from support.site import Site
from support.sshd import sshd


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.system)


@pytest.fixture(scope="session")
def ssh_server():
    with sshd() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with s3() as server:
        yield server


@pytest.fixture
def site():
    before = os.umask(0o022)
    with ExitStack() as cleanup:
        cleanup.callback(os.umask, before)
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stage-remotes-")))
        root.chmod(0o755)
        program = Path(shutil.copy(os.environ["STAGE_PROGRAM"], root))
        yield Site(program, "", root.resolve(), None, cleanup)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def far(request, site, kind):
    return Far(site, kind, request.getfixturevalue("s3_server" if kind == "s3" else "ssh_server"))


@pytest.fixture
def model(site):
    return write_model(site.work / "models/tiny")
