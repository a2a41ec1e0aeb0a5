"""Bundled items: small files in tar shards, which count as the same content as their plain form."""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support.lifecycle import DUE_DAYS, actions, sweep
from support.matrix import once, twice
from support.samples import MIB, PIECE, write, write_checkpoint, write_files, write_random
from support.site import LONG_COPY_BYTES
from support.trees import age, contents, cut_tail, flip_byte, mode, names, payload

EXAMPLES = Path(__file__).parents[2] / "examples"
FIRST = "stage-bundle-00000.tar"


@pytest.fixture
def data(site):
    """Three shards of 1 MiB: one for a/, one for b/, and one for the rest."""
    site.configure(shard_size="1M")
    top = site.scratch / "images"
    for folder in "a", "b":
        write_files(top / folder, *(f"{n}.jpg" for n in range(8)), size=MIB // 8 - 512)
    write_random(top / "c/large.dat", PIECE + 1)
    write(top / "c/empty.txt", "")
    write(top / "c/run.sh", "#!/bin/sh\n").chmod(0o755)
    (top / "c/nothing").mkdir()
    (top / "c/link").symlink_to("run.sh")
    return top


def shards(item):
    return sorted(item.glob("stage-bundle*"))


def untar(item, into):
    into.mkdir(exist_ok=True)
    for shard in reversed(shards(item)):
        subprocess.run(["tar", "-xf", shard, "-C", into], check=True, capture_output=True)
    return into


@twice
def test_small_files_go_into_shards_and_come_back(site, data):
    report = site.json("promote", data, "--bundle", "--verify")
    item = Path(report["path"])

    assert (report["bundled"], report["files"]) == (True, 19)
    assert sorted(payload(item)) == ["c", "c/large.dat", *(path.name for path in shards(item))]
    assert len(shards(item)) == 3
    by_hand = untar(item, site.outside / "by-hand")
    shutil.copy(item / "c/large.dat", by_hand / "c")
    assert contents(by_hand) == contents(data) == contents(site.pull(item))
    assert site.run("sums", item).out == site.run("sums", data).out
    assert len({one["id"] for one in site.json("ls")["items"]}) == 1
    assert "complete, bundled" in site.run("ls", "work").out
    site.run("verify", item)


@once
def test_any_name_survives_and_no_shard_takes_a_files_name(site):
    top = site.scratch / "odd"
    for name in (
        "x" * 99,
        "x" * 100,
        "y" * 101 + "/" + "é" * 120,
        "new\nline",
        "\udcff" * 110,
        FIRST,
    ):
        write_random(top / name, 513)
    write_random(top / "across.dat", PIECE)
    (top / "link").symlink_to("y" * 101 + "/" + "é" * 120)

    item = site.promote(top, "--bundle")

    assert names(item) == [".stage", "stage-bundle2-00000.tar"]
    assert contents(untar(item, site.outside / "by-hand")) == contents(top)
    with tarfile.open(shards(item)[0]) as tar:
        assert sorted(tar.getnames()) == sorted(payload(top))
    assert contents(site.pull(item)) == contents(top)


@once
def test_the_same_content_is_never_copied_again(site, data):
    plain = site.pull(data)
    item = site.promote(data, "--bundle")
    copy = site.copy(item, site.outside / "copy", "--bundle")
    age(data, 3)

    for words in (
        ("promote", data, "--bundle"),
        ("pull", item),
        ("copy", data, copy, "--bundle"),
        ("copy", item, copy, "--bundle"),
    ):
        assert site.json(*words)["action"] == "none"
    assert site.pull(item) == plain
    assert site.promote(data) not in (item, plain)
    (data / "a/0.jpg").chmod(0o755)
    assert contents(site.copy(site.promote(data, "--bundle"), site.outside / "x")) == contents(data)
    write(data / "a/1.jpg", "other")
    assert "cannot be updated" in site.run("copy", data, copy, "--bundle", "--update", code=2).err


@twice
@pytest.mark.parametrize("packing", ["tensor", "zstd"])
def test_shards_are_packed_like_any_file(site, data, packing):
    packed = site.promote(data, f"--compress={packing}", "--to", "fast")
    item = site.promote(packed, "--bundle", f"--compress={packing}")

    assert {path.suffixes[-1] for path in shards(item)} == {".zst" if packing == "zstd" else ".stz"}
    assert contents(site.pull(item)) == contents(data)
    assert contents(site.pull(site.copy(item, site.outside / "b", "--bundle"))) == contents(data)


@once
def test_a_filter_needs_only_its_shards(site, data):
    item = site.promote(data, "--bundle")
    shards(item)[0].unlink()

    part = site.pull(item, "--include", "b/*")
    again = site.pull(item, "--include", "b/[12].jpg", "--bundle", "--as", "few")

    assert contents(part) == {k: v for k, v in contents(data).items() if k.startswith("b")}
    assert sorted(payload(site.copy(again, site.outside / "few"))) == ["b", "b/1.jpg", "b/2.jpg"]
    assert FIRST in site.run("pull", item, "--include", "a/*", code=4).err
    assert "left out" in site.run("pull", item, "--exclude", "run.sh", code=2).err
    forced = site.pull(item, "--force", "--as", "rest")
    assert "a/0.jpg" not in payload(forced)
    assert "not whole" in site.run("pull", forced, "--to", "local", code=4).err


@once
def test_an_included_link_brings_its_target(site, data):
    for name, target in {"small": "../c/link", "large": "../c/large.dat", "all": "../a"}.items():
        (data / "b" / name).symlink_to(target)
    item = site.promote(data, "--bundle")

    part = site.pull(item, "--include", "/b/[als]*")

    for path in "b/small", "b/large", "b/all/3.jpg":
        assert (part / path).read_bytes() == (data / path).read_bytes()
    assert not (part / "b/0.jpg").exists()


@once
def test_no_way_into_a_bundle_gives_a_part_of_a_folder(site, data):
    item = site.promote(data, "--bundle")
    (write(site.work / "linked/a.txt").parent / "c").symlink_to(item / "c")

    for source in item / "c", item / "a", site.work / "linked":
        assert "with --include /" in site.run("pull", source, code=2).err
    assert "pull that folder by itself" in site.run("pull", item.parent).err


@once
def test_a_member_that_was_unpacked_in_place_and_edited_is_rescued(site, data):
    item = untar(*[site.copy(data, site.scratch / "bundled", "--bundle")] * 2)
    write_random(item / "a/0.jpg", (item / "a/0.jpg").stat().st_size, seed=9)
    edited = {path: kind for path, kind in contents(item).items() if not path.endswith(".tar")}
    site.configure(tiers={"scratch": {"rescue_to": ["work"]}})
    age(item, DUE_DAYS)
    site.run("track", item)

    assert "a/0.jpg" in site.run("pull", item, code=4).err
    site.run("verify", item, code=4)
    assert (sweep(site), sweep(site)) == ([("rescue", item)], [])

    (copy,) = site.json("ls", "work")["items"]
    assert contents(site.copy(copy["path"], site.outside / "back")) == edited


@once
def test_rescues_that_would_not_all_fit_as_plain_files_are_bundled(site, data):
    site.configure(tiers={"work": {"max_files": 42}, "scratch": {"rescue_to": ["work"]}})
    for name in "second", "third":
        write(shutil.copytree(data, site.scratch / name, symlinks=True) / "name", name)
    for folder in list(site.scratch.iterdir()):
        age(folder, DUE_DAYS)
        site.run("track", folder)

    assert [action for action, _ in sweep(site)] == ["rescue"] * 3


def lead_out(shard):
    """Gives a member a name outside the item, in a sound archive of the same size."""
    with tarfile.open(shard) as tar:
        member = tar.getmember("a/1.jpg")
    member.name = "../../escaped"
    shard.chmod(0o644)
    with shard.open("r+b") as file:
        file.seek(member.offset)
        file.write(member.tobuf(tarfile.USTAR_FORMAT))


@once
@pytest.mark.parametrize("damage", [lead_out, cut_tail, Path.unlink, lambda p: flip_byte(p, 5000)])
def test_a_damaged_shard_is_refused_and_can_be_repaired(site, data, damage):
    item = site.promote(data, "--bundle")
    whole = contents(item)
    damage(item / FIRST)
    age(data, 3)

    for words in ("pull", item), ("pull", item, "--bundle"), ("verify", item):
        result = site.run(*words, code=4)
        assert FIRST in result.err + result.out
    assert names(site.pulled) == []
    assert not list(site.root.rglob("escaped"))

    site.run("verify", "--repair", item)
    assert contents(item) == whole


@once
def test_a_manifest_that_lost_its_list_of_members_is_damaged(site, data):
    item = site.promote(data, "--bundle")
    manifest = item / ".stage/manifest.jsonl"
    cut_tail(manifest, len(manifest.read_bytes().splitlines(keepends=True)[-1]))

    for command in "verify", "pull":
        assert "manifest.jsonl" in site.run(command, item, code=4).err


@once
def test_a_lost_shard_is_made_again_and_unpacking_in_place_does_no_harm(site, data):
    item = site.promote(data, "--bundle")
    whole = contents(item)
    shards(item)[1].unlink()

    assert site.json("promote", data, "--bundle")["bytes_copied"] == shards(item)[1].stat().st_size
    assert contents(item) == whole
    untar(item, item)
    site.run("verify", item)
    for shard in shards(item):
        shard.unlink()
    assert contents(site.pull(item)) == contents(data)


@twice
def test_a_killed_bundling_resumes_inside_a_shard(site):
    top = site.scratch / "many"
    write_files(top, *(f"{n}.dat" for n in range(40)), size=LONG_COPY_BYTES // 40)
    first = site.start_midway("promote", top, "--bundle")
    first.send(signal.SIGKILL)
    first.wait(None)
    assert names(site.promoted / "scratch") == []

    report = site.json("promote", top, "--bundle")

    assert report["bytes_copied"] <= (Path(report["item"]) / FIRST).stat().st_size - PIECE
    assert contents(site.pull(report["item"])) == contents(top)


@once
def test_a_bundle_counts_as_a_lasting_copy_only_while_it_is_whole(site, data):
    original = contents(data)
    pulled = site.pull(data)
    item = site.promote(data, "--bundle", "--move")
    assert not data.exists()

    flip_byte(item / FIRST, 5000)
    site.run("rm", "--spare", pulled, code=2)
    site.run("verify", "--repair", item)
    site.run("rm", "--spare", pulled)

    moved = site.promote(item, "--to", "home", "--bundle", "--move")
    assert not item.exists()
    assert contents(site.pull(moved)) == original


@once
def test_a_tier_may_bundle_all_but_what_is_pulled(site, run):
    site.configure(tiers={"work": {"bundle": True}})
    save = write_checkpoint(run, 1)
    original = contents(save)

    assert FIRST in names(site.copy(save, "work:copy"))
    assert FIRST not in names(site.copy(save, "work:plain", "--bundle=false"))
    assert FIRST not in names(site.pull(site.work / "copy", "--to", "work"))
    assert FIRST in names(site.promote(run, "--move"))
    assert contents(site.latest(run)) == original


@once
@pytest.mark.parametrize("is_bundled", [False, True])
def test_a_rescue_bundles_what_would_not_fit_the_limit_on_files(site, data, is_bundled):
    original = contents(data)
    if is_bundled:
        site.copy(data, site.scratch / "bundled", "--bundle")
        shutil.rmtree(data)
        data = site.scratch / "bundled"
    site.configure(tiers={"work": {"max_files": 10}, "scratch": {"rescue_to": ["work"]}})
    age(data, DUE_DAYS)
    site.run("track", data)

    report = site.json("sweep")

    assert actions(report) == [("rescue", data)]
    assert is_bundled or "limit on files" in json.dumps(report)
    assert sweep(site) == []
    (item,) = site.json("ls", "work")["items"]
    assert item["bundled"]
    assert contents(site.pull(item["path"])) == original


@once
def test_a_shard_has_no_reader_that_one_of_its_members_lacks(site, data):
    (data / "b").chmod(0o700)
    site.scratch.chmod(0o755)

    copy = site.copy(data, site.outside / "copy", "--bundle")

    assert {mode(shard) for shard in shards(copy)} == {0o600}
    assert mode(copy / "c/large.dat") == 0o644
    assert mode(untar(copy, site.outside / "by-hand") / "b/0.jpg") == 0o600
    assert mode(site.copy(copy, site.outside / "plain") / "b/0.jpg") == 0o600


TRAINER = """\
def fit(samples):
    slope = 0.0
    for x, y in samples * 20:
        slope -= 0.1 * (slope * x - y) * x
    return slope
"""
TRAIN = """\
import pathlib, socket, sys, trainer
files = pathlib.Path(sys.argv[2]).rglob("*.txt")
samples = [tuple(map(float, file.read_text().split())) for file in files]
print(socket.gethostname(), trainer.__file__, len(samples), round(trainer.fit(samples), 3))
"""


@once
def test_the_example_job_trains_from_bundles_on_every_node(cluster, ram_disks):
    site = cluster.site
    environment, images = site.home / "envs/train", site.scratch / "images"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    packages = next(environment.glob("lib/python*/site-packages"))
    age(write(packages / "trainer.py", TRAINER), 9)
    subprocess.run([sys.executable, "-m", "compileall", "-q", packages], check=True)
    before = next(packages.rglob("*.pyc")).read_bytes()
    for n in range(200):
        write(images / f"{n % 10}/{n}.txt", f"{n / 200} {3 * n / 200}")
    write(site.outside / "train.py", TRAIN)
    tags = ("env@current", "images@current")
    outdated = write(site.home / "images/0.txt", "1 1").parent
    site.promote(site.own(outdated), "--bundle", "--to", "work:data", "--tag", tags[1])
    for source, to, tag in (environment, "work:envs", tags[0]), (images, "work:data", tags[1]):
        site.promote(site.own(source), "--bundle", "--to", to, "--tag", tag)
        shutil.rmtree(source)
    example = Path(shutil.copy(EXAMPLES / "small-files.sbatch", site.outside))
    cluster.env["PATH"] = f"{site.program.parent}:/usr/bin:/bin"

    lines = cluster.submit("bash", example, *tags).wait().out.splitlines()

    inside = Path("pretrained_models/env-current") / packages.relative_to(environment)
    trained = f"{site.local / inside}/trainer.py 200 3.0"
    assert sorted(lines) == [f"node1 {trained}", f"node2 {trained}"]
    for disk in ram_disks:
        (compiled,) = (disk / inside).rglob("*.pyc")
        assert compiled.read_bytes() == before, "Python has compiled it again"
