"""A published model is pulled, and transformers computes the same from the copy."""

import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def download():
    """A cache that huggingface_hub has filled."""
    return Path(os.environ["STAGE_HUB_CACHE"])


@pytest.fixture(scope="module")
def expected(worker, download):
    answer = worker.call("gpt2.load_cached", download)
    assert answer["next"] == " four"
    return answer


def test_a_folder_on_work_loads_from_fast(site, worker, download, expected):
    source = site.work / "models/gpt2"
    worker.call("gpt2.save", source, cache=download)

    pulled = site.json("pull", "gpt2")
    shutil.rmtree(source)

    assert (pulled["path"], pulled["engine"]) == (str(site.pulled / "gpt2"), site.engine)
    assert worker.call("gpt2.load", site.pulled / "gpt2") == expected
    site.run("verify", pulled["path"])
