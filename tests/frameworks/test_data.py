"""What the real writers of data sets leave is taken, and is refused once any file is cut."""

import os
from contextlib import closing

import pytest

from frameworks.worker import Worker
from support.trees import contents, files

pytestmark = [pytest.mark.interop, pytest.mark.parametrize("engine", [""], ids=["auto"])]


@pytest.fixture(scope="module")
def writer():
    with closing(Worker(os.environ["STAGE_DATA_PYTHON"])) as worker:
        yield worker


@pytest.mark.parametrize("kind", ["tables", "saved", "shards", "tokens", "models"])
def test_real_files_are_taken_whole_and_refused_cut(site, writer, kind):
    top = site.work / kind
    top.mkdir()
    writer.call(f"data.{kind}", top)
    checked = {name: file for name, file in files(top).items() if "dataset_info" not in name}
    assert checked

    result = site.run("pull", top, "--verbose")

    assert contents(result.path) == contents(top)
    assert [
        line for line in result.err.splitlines() if "be checked" in line and ".bin" not in line
    ] == []
    for name, file in checked.items():
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2 + 1])
        assert name in site.run("pull", top, code=4).err
        file.write_bytes(whole)
