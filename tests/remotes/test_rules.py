"""A remote keeps the rules that a local tier keeps, since one planner serves both."""

import json
import os
import shutil
import signal
from contextlib import contextmanager, suppress

import pytest

from support.lifecycle import write_program
from support.process import children_of
from support.samples import MIB, write, write_checkpoint, write_files, write_model
from support.trees import age, contents, flip_byte, mode, names, walk

SIZE = 24 * MIB
SLOWLY = ("--bwlimit", "3M")
ON_ANOTHER_NODE = ("unshare", "--uts", "sh", "-c", 'hostname node2 && exec "$@"', "-")

two_kinds = pytest.mark.parametrize("kind", ["mover", "s3"])
one_kind = pytest.mark.parametrize("kind", ["mover"])


def family_of(pid):
    return [pid] + [each for child in children_of(pid) for each in family_of(child)]


@contextmanager
def suspended(process):
    """Stops the command with its rsync or rclone, as `scontrol suspend` does."""
    family = family_of(process.pid)

    def send(number):
        for pid in family:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def start_sending(far, *words, **options):
    """Returns the process once a part of the weights has arrived."""
    process = far.start(*words, *SLOWLY, **options)

    def is_under_way():
        if far.kind == "s3":
            return any(path.name == "config.json" for path in walk(far.root))
        weights = [path for path in walk(far.root) if "model.safetensors" in path.name]
        return any(2 * MIB < path.stat().st_size < SIZE for path in weights)

    process.wait_until(is_under_way, "the weights are under way")
    return process


def overwrite_weights(model):
    with (model / "model.safetensors").open("r+b") as file:
        file.seek(MIB)
        file.write(os.urandom(SIZE - 2 * MIB))


def spoil(path):
    """Changes bytes of a file on the remote. Its size stays, and its time does not."""
    flip_byte(path)
    os.utime(path, (1e9, 1e9))


def executables_in_manifest(item):
    lines = map(json.loads, (item / ".stage/manifest.jsonl").read_text().splitlines())
    return [line["path"] for line in lines if line.get("executable")]


@pytest.fixture
def large(site):
    return write_model(site.work / "models/large", SIZE)


@pytest.fixture
def results(site):
    """A source that is old enough for the purge."""
    folder = write_files(site.scratch / "out/results", "a.dat", "b.dat", "c.dat")
    age(folder, 41)
    return folder


@pytest.mark.parametrize(
    ("kind", "command"), [("mover", "promote"), ("mover", "copy"), ("s3", "promote")]
)
def test_c2_a_suspended_push_cannot_write_into_what_another_has_published(
    site, far, large, command
):
    saved = contents(large)
    words = (command, large, *(["--to", "far"] if command == "promote" else ["far:work/copy"]))
    # With a scratch of its own, nobody waits for it.
    late = start_sending(far, *words, env={"SCRATCH": site.outside})

    with suspended(late):
        item = far.send(*words)
        overwrite_weights(large)
    late.wait(None)

    assert contents(item) == saved
    far.run("verify", far.at(item))


@pytest.mark.parametrize("kind", ["s3"])
def test_c2_a_copy_in_object_storage_is_not_taken_from_a_living_writer(site, far, large):
    words = ("copy", large, "far:work/copy")
    late = start_sending(far, *words, env={"SCRATCH": site.outside})

    with suspended(late):
        assert "another process" in far.run(*words, code=75).err
    late.wait()

    assert contents(far.root / "work/copy") == contents(large)
    assert not far.leftovers()


@one_kind
def test_c2_a_push_that_wakes_to_find_its_work_done_succeeds(site, far, large):
    words = ("pull", large, "--to", "far:fast")
    late = start_sending(far, *words, env={"SCRATCH": site.outside})

    with suspended(late):
        sent = far.json(*words)

    assert sent["bytes_copied"] == (large / "model.safetensors").stat().st_size
    assert late.wait().lines == [sent["path"]]
    assert contents(far.pulled / "large") == contents(large)
    assert not far.leftovers()


@one_kind
def test_c2_a_suspended_mend_cannot_write_into_the_item(site, far, large):
    saved = contents(large)
    words = ("pull", large, "--to", "far:fast")
    item = far.send(*words)
    (item / "model.safetensors").unlink()
    late = start_sending(far, *words, env={"SCRATCH": site.outside})

    with suspended(late):
        assert far.json(*words)["action"] == "patch"
        overwrite_weights(large)
    late.wait(None)

    assert contents(item) == saved


@two_kinds
def test_a_mend_takes_nothing_from_a_source_that_changes_meanwhile(site, far, model):
    item = far.send("pull", model, "--to", "far:fast")
    weights = model / "model.safetensors"
    (item / weights.name).unlink()
    program, is_sending = (
        ("rclone", "--ignore-existing") if far.kind == "s3" else ("rsync", "--append")
    )
    script = f"""case "$*" in *{is_sending}*) test -e {site.outside}/once || {{
        printf late | dd of={weights} bs=1 seek=1000 conv=notrunc; touch {site.outside}/once; }};;
        esac; exec /usr/bin/{program} "$@"
    """
    folder = write_program(site.outside / "fakes" / program, script).parent
    env = {"PATH": f"{folder}:{far.environment['PATH']}"}

    newer = far.send("pull", model, "--to", "far:fast", env=env)

    assert names(item) == [".stage", "config.json"]
    assert contents(newer) == contents(model)


@one_kind
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_c2_a_partial_file_from_another_node_is_continued_only_if_its_writer_signed_off(
    site, far, large, ending
):
    words = ("pull", large, "--to", "far:fast")
    process = start_sending(far, *words, env={"SCRATCH": site.outside}, wrapper=ON_ANOTHER_NODE)
    process.send(ending)
    process.wait(None)

    sent = far.json(*words)

    assert (sent["bytes_copied"] < SIZE - MIB) == (ending == signal.SIGTERM)
    assert contents(far.pulled / "large") == contents(large)
    assert not far.leftovers()


@pytest.mark.parametrize("kind", ["s3"])
def test_an_upload_with_a_mark_of_the_first_release_is_resumed(far, large):
    words = ("pull", large, "--to", "far:fast")
    start_sending(far, *words).kill()
    (mark,) = (far.pulled / "large/.stage").iterdir()
    mark.rename(mark.with_name("." + mark.name.split(".")[1]))

    assert far.send(*words) == far.pulled / "large"
    assert contents(far.pulled / "large") == contents(large)
    assert not far.leftovers()


@two_kinds
def test_c1_a_version_whose_times_have_changed_is_hashed(far, model):
    words = ("pull", model, "--to", "far:fast")
    item = far.send(*words)
    by_size = far.run(*words).err
    assert "sizes" in by_size
    assert "unchanged" not in by_size

    os.utime(item / "config.json", (1e9, 1e9))
    assert [far.json(*words)["checked"] for _ in range(2)] == ["hash", "size"]

    spoil(item / "model.safetensors")
    fresh = far.send(*words)
    assert fresh != item
    assert contents(fresh) == contents(model)


@two_kinds
def test_c1_a_copy_whose_times_have_changed_is_hashed(far, model):
    copy = far.send("copy", model, "far:work/copy")
    assert "identical" not in far.run("copy", model, far.at(copy)).err

    spoil(copy / "model.safetensors")

    assert "model.safetensors" in far.run("copy", model, far.at(copy), code=2).err


@one_kind
@pytest.mark.parametrize("doubt", ["verified", "unrecorded"])
def test_c1_sizes_and_times_count_only_while_a_record_vouches_for_them(site, far, model, doubt):
    item = far.send("pull", model, "--to", "far:fast")
    flip_byte(item / "model.safetensors")
    if doubt == "verified":
        far.run("verify", far.at(item), code=4)
    else:
        shutil.rmtree(next(site.home.rglob("remote-items")))

    assert contents(far.send("pull", model, "--to", "far:fast")) == contents(model)


@one_kind
@pytest.mark.parametrize(
    ("first", "second"),
    [("far:work", "far:work"), ("work", "far:work"), ("far:work", "far:fast"), ("far", "work")],
)
def test_c6_a_source_that_the_purge_has_thinned_is_not_promoted(far, results, first, second):
    far.run("promote", results, "--to", first)
    (results / "b.dat").unlink()

    assert "b.dat" in far.run("promote", results, "--to", second, code=4).err
    far.run("promote", results, "--to", second, "--force")
    far.run("promote", results, "--to", second)


@two_kinds
def test_c6_the_remotes_own_manifest_shows_the_loss(site, far, results):
    far.run("promote", results, "--to", "far:work", "--compress")
    shutil.rmtree(next(site.home.rglob("*.sent")))
    (results / "b.dat").unlink()

    assert "b.dat" in far.run("promote", results, "--to", "far:work", "--compress", code=4).err


@two_kinds
def test_c6_pull_serves_the_whole_version_of_a_source_that_is_thinned_or_gone(far, results):
    words = ("pull", results, "--to", "far:fast")
    whole = far.run(*words).lines

    for lose in ((results / "b.dat").unlink, lambda: shutil.rmtree(results)):
        lose()
        served = far.run(*words)
        assert served.lines == whole
        assert "using the complete copy" in served.err


@two_kinds
def test_c7_a_path_that_was_printed_is_kept_for_its_content(far, model):
    words = ("pull", model, "--to", "far:fast")
    first = far.send(*words)
    shutil.rmtree(first)
    write_model(model, seed=1)

    assert far.send(*words).name.startswith("tiny@")
    assert "jobs may still load" in far.run("copy", model, far.at(first), code=2).err
    write_model(model)
    assert far.send(*words) == first


@two_kinds
@pytest.mark.parametrize("bits", [0o755, 0o644], ids=["gained", "lost"])
def test_an_update_carries_a_changed_execute_bit(far, model, bits):
    script = write(model / "run.sh")
    script.chmod(bits ^ 0o111)
    copy = far.send("copy", model, "far:work/copy")
    script.chmod(bits)

    assert far.json("copy", model, far.at(copy), "--update")["action"] == "patch"

    assert executables_in_manifest(copy) == ["run.sh"] * (bits == 0o755)
    assert far.kind == "s3" or mode(copy / "run.sh") & 0o100 == bits & 0o100
    assert far.json("copy", model, far.at(copy), "--update")["action"] == "none"


@one_kind
@pytest.mark.parametrize("side", ["far", "here"])
def test_an_update_of_one_file_carries_its_execute_bit(site, far, side):
    script, copy = write(site.outside / "run.sh"), far.root / "work/run.sh"
    words = ("copy", script, far.at(copy) if side == "far" else copy, "--update")
    far.run(*words)
    script.chmod(0o755)

    far.run(*words)

    assert mode(copy) & 0o100


@two_kinds
@pytest.mark.parametrize("flags", [[], ["--move"], ["--move", "--compress"]], ids=" ".join)
def test_a_version_gets_the_execute_bit_that_its_source_has_gained(site, far, flags):
    source = write_files(site.scratch / "out/tools", "a.dat", "bin/run.sh")
    far.configure(lasting=True)
    item = far.send("promote", source, "--to", "far", *flags[1:])
    (source / "bin/run.sh").chmod(0o755)

    assert far.send("promote", source, "--to", "far", *flags) == item

    assert source.exists() == (not flags)
    assert executables_in_manifest(item) == ["bin/run.sh"]
    assert far.kind == "s3" or mode(next((item / "bin").iterdir())) & 0o100
    assert os.access(far.run("pull", far.at(item)).path / "bin/run.sh", os.X_OK)
    assert not far.leftovers()


@two_kinds
def test_a_repair_keeps_a_result_that_was_written_again(far, model):
    write(model / "eval_results.json", "{}")
    item = far.send("pull", model, "--to", "far:fast")
    (item / "eval_results.json").unlink()
    write(item / "eval_results.json", '{"loss": 1}')

    far.run("verify", far.at(item), "--repair")

    kept = item / "eval_results.json.1.edited"
    assert (kept / "eval_results.json" if far.kind == "s3" else kept).read_text() == '{"loss": 1}'
    assert (item / "eval_results.json").read_text() == "{}"


@pytest.mark.parametrize("kind", ["s3"])
def test_a3_a_teammates_version_is_not_mended(far, model):
    item = far.send("pull", model, "--to", "far:fast")
    manifest = item / ".stage/manifest.jsonl"
    first, rest = manifest.read_text().split("\n", 1)
    manifest.write_text(json.dumps(json.loads(first) | {"user": "bob"}) + "\n" + rest)
    (item / "config.json").unlink()

    assert contents(far.send("pull", model, "--to", "far:fast")) == contents(model)
    assert not (item / "config.json").exists()


@two_kinds
def test_no_copy_goes_among_the_checkpoints_of_a_run_that_trains_there(site, far):
    theirs = write_checkpoint(far.promoted / "ft", 50).parent
    far.own()

    item = far.send("promote", write_checkpoint(site.scratch / "runs/ft", 100), "--to", "far:work")

    assert item.parent.name.startswith("ft@")
    assert names(theirs) == ["checkpoint-50"]
