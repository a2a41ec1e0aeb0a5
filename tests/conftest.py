"""What holds for a whole run of the tests."""

from support.matrix import WITHOUT_URING
from support.seccomp import forbid_uring


def pytest_configure():
    """Every process inherits the filter, also one that Slurm, cron or sshd starts."""
    if WITHOUT_URING:
        forbid_uring()
