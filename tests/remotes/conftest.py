"""Fixtures of the tests that reach a real OpenSSH and a real S3 server, both on loopback."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.imitation import mount_imitation
from support.long_form import cases
from support.remote import KINDS, Far
from support.s3 import s3
from support.samples import write_model
from support.site import Site
from support.sshd import sshd


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.system)


@pytest.fixture(scope="session")
def shared_ssh_server():
    with sshd() as server:
        yield server


@pytest.fixture
def ssh_server(site, shared_ssh_server):
    """A server sees only what was mounted before it started."""
    return site.cleanup.enter_context(sshd()) if site.imitation else shared_ssh_server


@pytest.fixture(scope="session")
def s3_server():
    with s3() as server:
        yield server


@pytest.fixture(params=["disk", "lustre"][: cases(quick=1, long=2)])
def site(request):
    before = os.umask(0o022)
    with ExitStack() as cleanup:
        cleanup.callback(os.umask, before)
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stage-remotes-")))
        root.chmod(0o755)
        program = Path(shutil.copy(os.environ["STAGE_PROGRAM"], root))
        imitation = None
        if request.param == "lustre":
            imitation = cleanup.enter_context(mount_imitation(root / "backing", root / "lustre"))
            root = imitation.root
        yield Site(program, "", root.resolve(), imitation, cleanup)


# A login node is reached as a mover is, so the quick form leaves it to the tests that name it.
@pytest.fixture(params=KINDS[-cases(quick=2, long=3) :])
def kind(request):
    return request.param


@pytest.fixture
def far(request, site, kind):
    return Far(site, kind, request.getfixturevalue("s3_server" if kind == "s3" else "ssh_server"))


@pytest.fixture
def model(site):
    return write_model(site.work / "models/tiny")
