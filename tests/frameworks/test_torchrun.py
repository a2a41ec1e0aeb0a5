"""The example in which every rank of a real `torchrun` job calls `stage_hpc.pull`."""

import os
from pathlib import Path

import pytest

from support.samples import PIECE, write_model

ROOT = Path(__file__).parents[2]

# The ranks meet on ports that are open to any host, so they get a network of their own.
OWN_NETWORK = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@pytest.mark.system
@pytest.mark.parametrize("engine", ["auto"])
def test_all_ranks_load_one_copy(site):
    write_model(site.work / "models/tiny", 2 * PIECE, shards=2)
    variables = {
        "PATH": f"{site.program.parent}:/usr/sbin:/usr/bin:/bin",
        "PYTHONPATH": ROOT / "python",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    torchrun = [os.environ["STAGE_FRAMEWORKS_PYTHON"], "-m", "torch.distributed.run"]
    torchrun += ["--master-addr=127.0.0.1", "--nproc-per-node=2"]
    example = ROOT / "examples/torchrun_pull.py"

    job = site.spawn(*OWN_NETWORK, *torchrun, example, "tiny", env=variables).wait()

    item = site.pulled / "tiny"
    assert job.lines == [f"rank {rank} loaded {PIECE} weights from {item}" for rank in (0, 1)]
    assert job.err.count("stage: copied") == 1
