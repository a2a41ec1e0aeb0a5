"""Past each limit comes a refusal that names it, within a cap on memory and on CPU time."""

import json
import os
import pickle
import re
import struct
from pathlib import Path

import pytest

from support.long_form import cases
from support.matrix import once, once_on_disk
from support.samples import MIB, write, write_checkpoint, write_model
from support.site import Site
from support.trees import contents, names
from support.volumes import mount_tmpfs

GIB, TIB = 1 << 30, 1 << 40
PROJECT_ROOT = Path(__file__).parents[2]


def capped(memory=GIB, seconds=10):
    """A sanitizer reserves terabytes of addresses, and is slow."""
    if "STAGE_SANITIZED" in os.environ:
        return ["prlimit", f"--cpu={10 * seconds}"]
    return ["prlimit", f"--cpu={seconds}", f"--as={memory}"]


def run_capped(site, *words, code):
    return site.run(*words, "--jobs", "16", wrapper=capped(), code=code)


def sparse(path, size, head=b""):
    os.truncate(write(path, head), size)
    return path


def nested(depth):
    return "[" * depth + "]" * depth


def aliases_that_multiply():
    return "- &n0 x\n" + "".join(f"- &n{n + 1} [*n{n}, *n{n}]\n" for n in range(60))


@once
@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda path: sparse(path, TIB), "256 KiB"),
        (lambda path: write(path, nested(100_000)), "8 levels"),
        (lambda path: write(path, "- " * 100_000), "8 levels"),
        (lambda path: write(path, aliases_that_multiply()), "4 MiB"),
        (lambda path: write(path, "site: " + "a" * 200_000), "4096 bytes"),
        (lambda path: path.symlink_to("/dev/zero"), "plain file"),
        (os.mkfifo, "plain file"),
    ],
    ids=["size", "brackets", "dashes", "aliases", "value", "device", "fifo"],
)
def test_settings(site, make, limit):
    make(site.work / "stage.yaml")

    assert limit in run_capped(site, "config", "--config", site.work / "stage.yaml", code=2).err
    assert limit in run_capped(site, "config", code=0).err  # As the project's file.


def links_that_multiply(source):
    levels = [source, *(source.parent / f"level{n}" for n in range(40))]
    for level, below in zip(levels, [*levels[1:], None], strict=True):
        level.mkdir(exist_ok=True)
        for name in "ab" if below else "":
            (level / name).symlink_to(below)


def deep_through_a_link(source):
    write(source.parent.joinpath("other", *"b" * 100, "file"))
    source.joinpath(*"a" * 100).mkdir(parents=True)
    source.joinpath(*"a" * 100, "link").symlink_to(source.parent / "other")


@once
@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda source: sparse(source / "a.dat", 4 * TIB + 1), "4 TiB"),
        (lambda source: [sparse(source / f"{n}.dat", 4 * TIB) for n in range(500)], "256 TiB"),
        (lambda source: source.joinpath(*"a" * 129).mkdir(parents=True), "128 folders"),
        (deep_through_a_link, "128 folders"),
        (links_that_multiply, "1000 times"),
    ],
    ids=["file", "total", "depth", "depth-by-link", "links"],
)
def test_sources(site, make, limit):
    source = write_model(site.work / "source")
    make(source)

    for words in (["pull", source], ["copy", source, site.fast / "copy"], ["sums", source]):
        assert limit in run_capped(site, *words, code=2).err.partition("error:")[2]

    assert names(site.fast) == []


def entries_past_the_limit(source):
    """Each link is taken for all that its folder holds."""
    folder = write(source.parent / "files/0").parent
    for number in range(1, 20_000):
        os.mknod(folder / str(number), 0o100644)
    for number in range(500):
        (source / f"link{number}").symlink_to(folder)


if cases(quick=0, long=1):

    @once_on_disk  # The imitation would take hours.
    def test_the_entries_of_a_source(site):
        source = write_model(site.work / "source")
        entries_past_the_limit(source)

        result = site.run("pull", source, wrapper=capped(4 * GIB, 300), engine="threads", code=2)

        assert "more than 10000000 files and folders" in result.err
        assert names(site.fast) == []


@once
@pytest.mark.slow
def test_an_items_name(site, model):
    assert "238 bytes" in run_capped(site, "pull", model, "--as", "n" * 239, code=2).err
    assert "too long" in run_capped(site, "pull", "n/" * 50_000, code=2).err

    site.pull(model, "--as", "n" * 238)
    write_model(model, seed=1)
    assert contents(site.pull(model, "--as", "n" * 238)) == contents(model)


def safetensors_with(header):
    return struct.pack("<Q", len(header)) + header.encode()


def zip_that_claims(path, members, directory_bytes):
    sparse(path, TIB, b"PK\3\4")
    sizes = (members, members, directory_bytes, TIB - directory_bytes)
    with path.open("ab") as file:
        file.write(struct.pack("<4sQHHII4Q", b"PK\6\6", 44, 45, 45, 0, 0, *sizes))
        file.write(struct.pack("<4sIQI", b"PK\6\7", 0, TIB, 1))
        file.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *[0xFFFF] * 2, *[0xFFFFFFFF] * 2, 0))


WEIGHTS, STATE, OPTIMIZER = "model.safetensors", "trainer_state.json", "optimizer.pt"
JSON_LIMITS = "134217728 bytes, 4194304 values or 64 levels"


@once
@pytest.mark.parametrize(
    ("name", "make", "limit"),
    [
        (WEIGHTS, lambda path: sparse(path, TIB, struct.pack("<Q", TIB // 2) + b"{"), "100000000"),
        (WEIGHTS, lambda path: write(path, safetensors_with('{"a":' + nested(MIB))), JSON_LIMITS),
        (STATE, lambda path: write(path, nested(MIB)), JSON_LIMITS),
        (STATE, lambda path: write(path, "[" + "0," * 5 * MIB + "0]"), JSON_LIMITS),
        (WEIGHTS + ".index.json", lambda path: sparse(path, TIB, b"{"), "134217728 bytes"),
        (OPTIMIZER, lambda path: zip_that_claims(path, GIB, 64 * GIB), "1048576 members"),
        (OPTIMIZER, lambda path: zip_that_claims(path, 1, 64 * GIB), "134217728 bytes of zip"),
        (".metadata", lambda path: write(path, b"\x80\4" + pickle.MARK * 5 * MIB), "4194304 open"),
    ],
    ids=[
        "header",
        "header-depth",
        "state-depth",
        "state-values",
        "index",
        "members",
        "directory",
        "pickle-depth",
    ],
)
@pytest.mark.slow
def test_a_checkpoint_that_is_too_much_to_check_is_unknown(site, run, name, make, limit):
    good, odd = write_checkpoint(run, 1), write_checkpoint(run, 2)
    if name == ".metadata":
        odd = write(run / "step-2/__0_0.distcp").parent
    if "index" in name:
        (odd / WEIGHTS).unlink()
    make(odd / name)

    listed = run_capped(site, "ls", odd, "--json", code=0).json["checkpoints"]

    assert [limit in save["reason"] for save in listed if save["state"] == "unknown"] == [True]
    if name != ".metadata":
        assert run_capped(site, "latest", run, code=0).path == good


@once
@pytest.mark.parametrize(
    ("head", "limit"),
    [
        (struct.pack("<4sI3Q", b"GGUF", 3, 0, 1, GIB), "268435456 bytes of header"),
        (struct.pack("<4sI2Q", b"GGUF", 3, GIB, 0), "1048576 tensors"),
        (
            struct.pack("<4sI3QI", b"GGUF", 3, 0, 1, 0, 9) + struct.pack("<IQ", 9, 1) * 1000,
            "8 levels of arrays",
        ),
    ],
    ids=["header", "tensors", "depth"],
)
def test_a_gguf_file_that_claims_too_much_is_taken_unchecked(site, head, limit):
    path = sparse(site.work / "a.gguf", TIB, head)

    assert limit in run_capped(site, "pull", path, "--dry-run", "--verbose", code=0).err


@once
@pytest.mark.slow
def test_many_headers_just_within_the_limit_are_not_held_at_once(site):
    source = write_model(site.work / "source", shards=16)
    for shard in source.glob("*.safetensors"):
        sparse(shard, 100_000_008, struct.pack("<Q", 100_000_000) + b"{")

    assert "not valid JSON" in run_capped(site, "pull", source, code=4).err


def with_header(manifest, value):
    header, _, rest = manifest.read_text().partition("\n")
    write(manifest, f'{header[:-1]},"later":{value}}}\n{rest}')


@once
@pytest.mark.parametrize(
    ("spoil", "limit"),
    [
        (lambda manifest: sparse(manifest, TIB), "50331648 bytes"),
        (lambda manifest: os.truncate(manifest, TIB), "4 GiB"),
        (lambda manifest: with_header(manifest, nested(20 * MIB)), "64 levels"),
        (lambda manifest: with_header(manifest, "[" + "{}," * 15 * MIB + "0]"), "2097152 values"),
    ],
    ids=["line", "size", "depth", "values"],
)
@pytest.mark.slow
def test_manifests(site, model, spoil, limit):
    item = site.pull(model)
    (item / ".stage/manifest.jsonl").chmod(0o644)
    spoil(item / ".stage/manifest.jsonl")

    assert limit in run_capped(site, "verify", item, code=4).err

    assert contents(run_capped(site, "pull", model, code=0).path) == contents(model)


@once
def test_state_files_that_claim_terabytes_stop_no_pull(site, large_model):
    site.configure(stall_after="1s")  # A claim that cannot be read may be that of a live process.
    site.start_midway("pull", large_model, env={"SLURM_JOB_ID": "7"}).kill()
    item = site.pull(write_model(site.work / "other"))
    state = [*site.drafts()[0].glob("journal*"), item / ".stage/stamps"]
    state += [path for path in (site.fast / ".stage").glob("[!u]*/**/*") if path.is_file()]
    assert {"items", "holds", "claims"} <= {part for path in state for part in path.parts}
    for path in state:
        path.chmod(0o644)
        os.truncate(path, TIB)

    for source in (large_model, site.work / "other"):
        assert contents(run_capped(site, "pull", source, code=0).path) == contents(source)
    assert "8388608 bytes" in run_capped(site, "ls", "--verbose", code=0).err


@once
@pytest.mark.parametrize("command", ["yes", "cat /dev/zero >&2"])
def test_a_program_that_prints_without_end(site, model, command):
    site.configure(tiers={"fast": {"quota_command": command}})

    assert "more than 1 MiB" in run_capped(site, "pull", model, code=0).err


@pytest.mark.system
def test_many_files_take_little_memory_each(program, spare, cleanup):
    """The long form has a million."""
    count = cases(5_000, 1_000_000)
    root = cleanup.enter_context(mount_tmpfs(spare / "ram", "nr_inodes=0"))
    site = Site(program, "auto", root, None, cleanup)
    source = write(site.work / "data/first").parent
    for number in range(1, count):
        os.mknod(source / f"sample-{number:07}.dat", 0o100644)
    limits = capped(2 * GIB, 600)

    report = site.json("pull", source, "--jobs", "16", wrapper=limits)

    assert report["files"] == len(os.listdir(report["path"])) - 1 == count
    site.run("verify", report["path"], "--jobs", "16", wrapper=limits)
    site.run("rm", report["path"], "--force", "--now", "--jobs", "16", wrapper=limits)
    assert names(site.pulled) == []


UNITS = {"KiB": 1 << 10, "MiB": MIB, "GiB": GIB, "TiB": TIB}


def constant(path, name):
    """Of a definition such as `kMaxBytes = std::size_t{48} << 20;`."""
    text = re.search(rf"\b{name} = (.*?);", (PROJECT_ROOT / path).read_text())[1]
    number, _, shift = re.sub(r"std::\w+|[{}']", "", text).partition("<<")
    return json.loads(number) << int(shift or 0)


def test_the_manual_has_the_limits_of_the_code():
    page = (PROJECT_ROOT / "docs/reference/limits.md").read_text()
    stated = re.findall(r'\[([\d,]+) ?(\w*)[^]]*\]\(\.\./\.\./(\S+) "(\w+)"\)', page)

    assert len(stated) == page.count("](../../") > 0
    for number, unit, path, name in stated:
        assert int(number.replace(",", "")) * UNITS.get(unit, 1) == constant(path, name), name
