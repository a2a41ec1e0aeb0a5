"""Sources that the purge has thinned, which must not pass for edited ones."""

import shutil

import pytest

from support.matrix import once, twice
from support.samples import write_files
from support.trees import age, contents, names


def pull_then_lose_a_file(site, tier, days):
    source = write_files(tier / "data", "a.dat", "b.dat", "c.dat")
    age(source / "b.dat", days)
    whole = site.pull(source)
    (source / "b.dat").unlink()
    return source, whole


@twice
def test_pull_serves_the_whole_version_of_a_thinned_source_until_forced(site):
    source, whole = pull_then_lose_a_file(site, site.scratch, days=41)

    result = site.run("pull", source)

    assert result.path == whole
    assert "warning" in result.err
    assert "b.dat" in result.err
    assert contents(site.pull(source, "--force")) == contents(source)
    assert "b.dat" in names(whole)


@once
def test_a_thinned_source_is_not_published_elsewhere(site):
    source, whole = pull_then_lose_a_file(site, site.scratch, days=41)

    assert "b.dat" in site.run("promote", source, code=4).err
    elsewhere = site.run("pull", source, "--to", "work", code=None)

    assert elsewhere.code == 4 or contents(elsewhere.path) == contents(whole)


@once
def test_a_thinned_source_is_damaged_when_no_whole_version_is_left(site):
    source, whole = pull_then_lose_a_file(site, site.scratch, days=41)
    (whole / "b.dat").unlink()

    assert "b.dat" in site.run("pull", source, code=4).err


@pytest.mark.parametrize(("tier", "days"), [("scratch", 5), ("work", 200)])
@once
def test_a_loss_that_the_purge_cannot_explain_is_an_edit(site, tier, days):
    source, _ = pull_then_lose_a_file(site, site.root / tier, days)

    assert contents(site.pull(source)) == contents(source)


@once
def test_an_item_that_has_lost_files_is_no_source_until_forced(site):
    source = write_files(site.work / "data", "a.dat", "b.dat")
    item = site.copy(source, site.scratch / "data")
    shutil.rmtree(source)
    (item / "b.dat").unlink()

    assert "b.dat" in site.run("pull", item, code=4).err
    for name in names(item / ".stage"):
        (item / ".stage" / name).unlink()
    site.run("pull", item, code=4)

    assert contents(site.pull(item, "--force")) == contents(item)
