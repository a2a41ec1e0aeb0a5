"""Fixtures of the black-box tests, which run $STAGE_PROGRAM.

A test that takes `site` or `team` runs four times: on each engine, on the plain disk and on the
Lustre imitation. Tests share nothing, so they can run in parallel.
"""

import os
import pwd
import shutil
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.imitation import mount_imitation
from support.matrix import ENGINES
from support.samples import write_model
from support.site import ANN, BOB, EVE, LONG_COPY_BYTES, PROJECT, Site, Team, User
from support.slurm import slurm
from support.slurm_user import SlurmUser
from support.volumes import mount_tmpfs

FIXTURES_THAT_NEED_ROOT = {"team", "make_lustre", "as_storage", "queue", "cluster"}

# Where the tiers of `site` lie, if scripts/test --on or --vm has chosen a file system.
GIVEN_FOLDER = os.environ.get("STAGE_TEST_FOLDER")


def pytest_collection_modifyitems(config, items):
    """With a given folder, only the tests run whose tiers would lie in it.

    Those of an installed `prefix` are left out too, since they need the build's folder.
    """

    def is_on_disk(item):
        is_of_tiers = "site" in item.fixturenames and "prefix" not in item.fixturenames
        return is_of_tiers and item.callspec.params.get("storage") == "disk"

    if GIVEN_FOLDER:
        config.hook.pytest_deselected(items=[item for item in items if not is_on_disk(item)])
        items[:] = filter(is_on_disk, items)


def pytest_itemcollected(item):
    if FIXTURES_THAT_NEED_ROOT.intersection(item.fixturenames):
        item.add_marker(pytest.mark.system)
    if "team" in item.fixturenames:
        item.add_marker(pytest.mark.team)


@contextmanager
def open_folder(parent=None):
    """Unlike `tmp_path`, a folder that other users can reach."""
    with tempfile.TemporaryDirectory(prefix="stage-e2e-", dir=parent) as name:
        os.chmod(name, 0o755)
        yield Path(name).resolve()


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(autouse=True, scope="session")
def _usual_hangup():
    """Under nohup, commands would inherit that it is ignored. A handler is not inherited."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def program():
    """A copy that other users can run, and that a rebuild does not disturb."""
    with open_folder() as folder:
        copy = Path(shutil.copy(os.environ["STAGE_PROGRAM"], folder / "stage"))
        copy.chmod(0o755)
        yield copy


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(params=["disk", pytest.param("lustre", marks=pytest.mark.system)])
def storage(request):
    return request.param


@pytest.fixture
def cleanup():
    """Undoes, last first, what a test has set up: its processes end before its mounts do."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def spare(cleanup):
    """A folder on the plain disk that is no part of the site."""
    return cleanup.enter_context(open_folder())


def imitated_site(program, engine, cleanup, **options):
    folder = cleanup.enter_context(open_folder("/dev/shm"))
    mount = mount_imitation(folder / "backing", folder / "lustre", **options)
    imitation = cleanup.enter_context(mount)
    return Site(program, engine, imitation.root, imitation, cleanup)


@pytest.fixture
def site(program, storage, engine, cleanup):
    if storage == "lustre":
        return imitated_site(program, engine, cleanup)
    return Site(program, engine, cleanup.enter_context(open_folder(GIVEN_FOLDER)), None, cleanup)


@pytest.fixture
def make_lustre(program, engine, cleanup):
    """Makes a site on an imitation with the given options of `mount_imitation`."""
    return lambda **options: imitated_site(program, engine, cleanup, **options)


@pytest.fixture
def lustre(make_lustre):
    """A site for the tests that need `lustre.imitation`: its counters, or its quota."""
    return make_lustre()


@pytest.fixture
def as_storage(storage, spare):
    """Shows a test's own mount as the site's kind of storage: as it is, or through an imitation."""

    @contextmanager
    def show(mount):
        with mount as folder:
            if storage == "disk":
                yield folder
                return
            with mount_imitation(folder, spare / "lustre") as imitation:
                yield imitation.root

    return show


@pytest.fixture
def team(site):
    """The roots of `work` and `fast` let anyone in, so that only `stage` keeps Eve out."""
    for tier in (site.work, site.fast):
        os.chown(tier, 0, PROJECT)
        tier.chmod(0o2775)
    return Team(*(site.as_user(user) for user in (ANN, BOB, EVE)))


@pytest.fixture(scope="module")
def slurm_of_module():
    with slurm("PartitionName=lrd_all_serial Nodes=node MaxTime=4:00:00") as variables:
        yield variables | {"PATH": "/usr/bin:/bin"}


@pytest.fixture
def queue(site, slurm_of_module):
    """A Slurm that the tests of a file share. They should be one `xdist_group`."""
    user = SlurmUser(site, dict(slurm_of_module))
    yield user
    user.ask("scancel", f"--user={os.getuid()}", "--state=PENDING")


@pytest.fixture
def ram_disks(spare, cleanup):
    """What two nodes each have as their `local`."""
    options = "mode=1777,size=64M"
    return [cleanup.enter_context(mount_tmpfs(spare / f"ram{n}", options)) for n in (1, 2)]


@pytest.fixture
def cluster(site, ram_disks, cleanup):
    """A Slurm of two nodes. Its user is `nobody`, since Slurm needs an account."""
    nobody = site.as_user(User(pwd.getpwnam("nobody").pw_uid))
    nobody.own(site.work)
    nobody.own(site.fast)
    variables = cleanup.enter_context(slurm(nodes=[{nobody.local: disk} for disk in ram_disks]))
    return SlurmUser(nobody, variables | {"PATH": "/usr/bin:/bin"})


@pytest.fixture
def model(site):
    """A small model, `work:models/tiny`."""
    return write_model(site.work / "models/tiny")


@pytest.fixture
def large_model(site):
    """`work:models/large`, with one file that is large enough for `start_midway`."""
    return write_model(site.work / "models/large", LONG_COPY_BYTES)


@pytest.fixture
def run(site):
    """Where a trainer would write, `scratch:runs/ft`. The folder is not there yet."""
    return site.scratch / "runs/ft"
