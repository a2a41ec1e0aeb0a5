"""A published model is pulled, and transformers computes the same from the copy."""

import filecmp
import os
import shutil
from pathlib import Path

import pytest

from support.long_form import cases
from support.remote import KINDS, Far
from support.s3 import s3
from support.sshd import sshd
from support.trees import flip_byte, names, walk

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


@pytest.mark.parametrize(("engine", "form"), [("uring", "tensor"), ("threads", "zstd")])
def test_it_loads_after_a_round_trip_through_a_packed_copy(site, worker, download, expected, form):
    (snapshot,) = download.glob("models--openai-community--gpt2/snapshots/*")

    packed = site.json("promote", snapshot, f"--compress={form}", "--as", "gpt2")
    pulled = site.pull(packed["item"])

    assert packed["bytes_packed"] < (0.76 if form == "tensor" else 0.86) * packed["bytes_total"]
    assert filecmp.cmp(pulled / "model.safetensors", snapshot / "model.safetensors", shallow=False)
    assert worker.call("gpt2.load", pulled) == expected


@pytest.fixture
def cache(site, download):
    return shutil.copytree(download, site.scratch / "hf/hub", symlinks=True)


def test_a_copy_from_the_hub_cache_loads_with_the_cache_gone(site, worker, cache, expected):
    copy = site.pull("hf:openai-community/gpt2", env={"HF_HOME": cache.parent})
    shutil.rmtree(cache)

    assert copy == site.pulled / "gpt2"
    assert not [path for path in walk(copy) if path.is_symlink()]
    assert worker.call("gpt2.load", copy) == expected


@pytest.mark.parametrize("engine", ["uring"])
@pytest.mark.parametrize("kind", KINDS[: cases(quick=1, long=3)])
def test_it_goes_to_a_remote_and_back_and_loads(site, worker, download, expected, kind):
    far = Far(site, kind, site.cleanup.enter_context(s3() if kind == "s3" else sshd()))
    cache = {"HF_HUB_CACHE": download}

    there = far.json("pull", "hf:openai-community/gpt2", "--to", "far:fast", env=cache)
    back = far.run("pull", there["path"]).path

    assert (there["checked"], back) == ("hash", site.pulled / "gpt2")
    assert worker.call("gpt2.load", back) == expected


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"], ids=["lfs", "git"])
def test_a_blob_that_does_not_match_its_name_is_refused(site, cache, name):
    (link,) = cache.glob(f"models--*--gpt2/snapshots/*/{name}")
    flip_byte(link.resolve(), link.stat().st_size // 2)

    result = site.run("pull", "hf:openai-community/gpt2", env={"HF_HUB_CACHE": cache}, code=4)

    assert name in result.err
    assert "gpt2" not in names(site.pulled)
