"""Packed files that are damaged, forged or left unfinished."""

import os
import shutil
import signal
import struct

import pytest

from support.matrix import once, twice
from support.packed import FORMS, UNPACK_SCRIPT, PackedFile, write_packable_model
from support.samples import MIB, PIECE, write
from support.sanitized import memory_cap
from support.site import LONG_COPY_BYTES, ON_ANOTHER_NODE, SLOWLY
from support.trees import contents, cut_tail, flip_byte, names, total_bytes
from support.volumes import DiskImage

each_form = pytest.mark.parametrize("form", FORMS)

# Far below what a believed length would ask for.
LITTLE_MEMORY = memory_cap(768 * MIB)


@pytest.fixture
def weights(site):
    return write_packable_model(site.scratch / "m", 3 * PIECE + 1234)


def rewritten(change):
    def damage(path):
        packed = PackedFile.read(path)
        packed.frames[1] = change(packed.frames)
        packed.save(path)

    return damage


def overwrite(path, offset, data):
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


DAMAGE = {
    "flipped": (lambda path: flip_byte(path, PackedFile.read(path).middle_of(2)), "piece 2"),
    "cut": (lambda path: cut_tail(path), "piece 3"),
    "longer": (lambda path: overwrite(path, path.stat().st_size, b"x"), "piece 3"),
    "oversized": (lambda path: overwrite(path, 28 + 36, b"\xff" * 4), "piece 1"),
    "index": (lambda path: flip_byte(path, 40), "piece 0"),
    "size": (lambda path: overwrite(path, 16, struct.pack("<Q", 1 << 60)), "piece 0"),
    "unpacks to more": (rewritten(lambda frames: frames[1] + frames[3]), "piece 1"),
    "unpacks to less": (rewritten(lambda frames: frames[3]), "piece 1"),
    "another piece": (rewritten(lambda frames: frames[2]), "piece 1"),
    "nonsense": (rewritten(lambda _: b"\xff" * 999), "piece 1"),
}


@once
@each_form
@pytest.mark.parametrize("how", DAMAGE)
def test_a_bad_frame_is_exit_4_with_its_file_and_piece(site, weights, form, how):
    item = site.promote(weights, f"--compress={form}")
    shutil.rmtree(weights)
    file = item / f"model.safetensors{FORMS[form]}"
    damage, piece = DAMAGE[how]
    file.chmod(0o644)
    damage(file)

    for words in (["pull", item], ["sums", item], ["copy", file, "fast:x"], ["verify", item]):
        result = site.run(*words, code=4, wrapper=LITTLE_MEMORY)
        assert f"{file} is damaged" in result.err
        assert piece in result.err
    assert names(site.pulled) == []
    assert site.drafts() == []
    assert site.json("ls", item)["items"][0]["state"] == "edited"


@once
def test_a_later_version_of_the_format_is_refused_by_name(site, weights):
    file = site.copy(weights / "config.json", "work:c.stz", "--compress")
    packed = PackedFile.read(file)
    packed.head[15] = 2
    packed.save(file)

    assert "later release" in site.run("copy", file, "work:back", code=2).err


@once
@each_form
def test_a_lone_file_with_a_damaged_head_is_not_taken_for_a_plain_one(site, weights, form):
    file = site.copy(weights / "config.json", f"work:c{FORMS[form]}", f"--compress={form}")
    whole = file.read_bytes()
    remains = [whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :] for at in range(28)]
    remains += [whole[:4], whole[:27]]
    if form == "tensor":
        remains += [b"", bytes(64) + whole[64:]]

    for data in remains:
        file.write_bytes(data)
        assert f"{file} is damaged" in site.run("copy", file, "work:back", code=4).err
    assert site.copy(file, "work:forced", "--force").read_bytes() == remains[-1]


@once
def test_a_packed_folder_that_has_lost_its_manifest_is_not_passed_on_in_silence(site, weights):
    item = site.copy(weights, "work:outer/packed", "--compress")
    assert "warning" not in site.run("copy", item.parent, "work:first").err
    shutil.rmtree(item / ".stage")

    assert "stays compressed" in site.run("copy", item, "work:second").err


@once
@pytest.mark.parametrize("name", ["paths.txt", "other.stz"])
def test_a_file_that_only_resembles_a_packed_one_is_copied(site, name):
    file = write(site.outside / name, "/usr/ab/stagepkg/share/doc/README\n")

    assert site.copy(file, "work:back").read_bytes() == file.read_bytes()


def drop_last_line(path):
    path.chmod(0o644)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


@once
@each_form
@pytest.mark.parametrize("how", [*DAMAGE, "no size", "another file", "plain file", "manifest"])
@pytest.mark.slow
def test_the_standalone_script_refuses_damage(site, weights, form, how):
    write(weights / "model.safetensors", bytes(3 * PIECE + 5).replace(b"\0", b"x", PIECE + 7))
    write(weights / ("n" * 255), "stays plain")
    item = site.copy(weights, "work:packed", f"--compress={form}")
    file = item / f"model.safetensors{FORMS[form]}"
    others = {
        "no size": lambda _: overwrite(file, 16, bytes(8)),
        "another file": lambda _: shutil.copyfile(item / f"config.json{FORMS[form]}", file),
        "plain file": lambda _: flip_byte(item / ("n" * 255)),
        "manifest": lambda _: drop_last_line(item / ".stage/manifest.jsonl"),
    }
    (others.get(how) or DAMAGE[how][0])(file)

    script = site.spawn(*UNPACK_SCRIPT, item, site.outside / "back", env={"PATH": os.defpath})

    assert "unpack.py: cannot restore" in script.wait(1).err
    assert not (site.outside / "back").exists()


@once
def test_a_file_unpacked_beside_its_packed_form_is_noticed(site, weights):
    item = site.copy(weights, "work:packed", "--compress=zstd")
    site.spawn("zstd", "-d", item / "config.json.zst").wait()

    assert "config.json.zst" in site.run("verify", item, code=4).out


@each_form
def test_a_lost_packed_file_is_made_again_by_promote(site, weights, form):
    item = site.promote(weights, f"--compress={form}")
    whole = contents(item)
    (item / f"config.json{FORMS[form]}").unlink()

    report = site.json("promote", weights, f"--compress={form}")

    assert report["bytes_copied"] == (weights / "config.json").stat().st_size
    assert contents(item) == whole


@twice
@pytest.mark.parametrize("other_form", ["none", *FORMS])
def test_two_copies_damaged_in_different_pieces_repair_each_other(site, weights, other_form):
    item = site.promote(weights, "--compress")
    other = site.promote(weights, f"--compress={other_form}", "--to", "fast")
    whole = contents(item), contents(other)
    shutil.rmtree(weights)
    cut_tail(item / "model.safetensors.stz", MIB)
    flip_byte(other / f"model.safetensors{FORMS.get(other_form, '')}", MIB)

    site.run("verify", item, "--repair")
    site.run("verify", other, "--repair")

    assert (contents(item), contents(other)) == whole


def test_a_repair_fetches_only_the_bad_piece(lustre, spare):
    weights = write_packable_model(lustre.scratch / "m", 3 * PIECE)
    item = lustre.promote(weights, "--compress", "--to", spare)
    flip_byte(item / "model.safetensors.stz", 4 * MIB)
    lustre.imitation.reset_counts()

    lustre.run("verify", item, "--repair")

    # The header and a sample of the data are read too, with whatever the kernel reads ahead.
    assert PIECE <= lustre.imitation.total(weights).bytes_read < 2 * PIECE


@pytest.fixture
def large(site):
    folder = write_packable_model(site.work / "large", LONG_COPY_BYTES)
    (folder / "config.json").unlink()
    return folder


def start_past(site, pieces, *words, **options):
    process = site.start(*words, *SLOWLY, **options)
    process.wait_until(lambda: site.synced_pieces() > pieces, "enough is synced")
    return process


def assert_resumes(site, large, words):
    report = site.json(*words)

    assert 0 < report["bytes_copied"] <= total_bytes(large) - PIECE
    at_once = site.copy(large, site.outside / "at-once", words[2])
    assert contents(site.root / report["item"]) == contents(at_once)
    assert site.drafts() == []


@each_form
@pytest.mark.slow
def test_packing_resumes_inside_the_file_after_each_kill(site, large, form):
    words = ["promote", large, f"--compress={form}", "--to", "fast"]
    start_past(site, 1, *words).kill()
    process = start_past(site, site.synced_pieces() + 1, *words)
    process.send(signal.SIGTERM)
    process.wait(75)

    assert_resumes(site, large, words)


@once
def test_frames_shorter_than_a_page_resume_to_the_same_file(site):
    source = write_packable_model(site.work / "mixed", 2 * PIECE)
    with (source / "model.safetensors").open("ab") as file:
        file.write(bytes(8 * PIECE))
    words = ["copy", source, "--compress", "fast:packed"]
    start_past(site, 5, *words).kill()

    assert_resumes(site, source, words)


@twice
def test_unpacking_resumes_inside_the_file(site, large):
    item = site.promote(large, "--compress")
    site.start_midway("pull", item).kill()

    report = site.json("pull", item)

    assert 0 < report["bytes_copied"] <= total_bytes(large) - PIECE
    assert contents(site.pulled / "large") == contents(large)


@once
def test_a_draft_of_one_form_is_not_resumed_as_another(site, large):
    start_past(site, 1, "promote", large, "--compress").kill()

    report = site.json("promote", large, "--compress=zstd")

    assert report["bytes_copied"] == total_bytes(large)
    site.run("verify", report["item"])


@once
@pytest.mark.system
def test_a_finished_packed_file_is_kept_from_a_writer_on_another_node(site, large):
    site.configure(stall_after="1s")
    write(large / "a.txt", "text " * 999)
    start_past(site, 1, "promote", large, "--compress", wrapper=ON_ANOTHER_NODE).kill()

    report = site.json("promote", large, "--compress")

    assert report["bytes_copied"] == (large / "model.safetensors").stat().st_size
    assert contents(site.pull(report["item"])) == contents(large)


@twice
def test_packing_resumes_after_a_power_cut(site, large, spare, as_storage):
    site.configure(stall_after="2s")
    image = DiskImage(spare / "image", spare / "xfs")
    words = ["promote", large, "--compress", "--to", "fast"]
    with as_storage(image.mounted()) as root:
        site.fast = root / "fast"
        site.fast.mkdir()
        process = start_past(site, 1, *words)
        durable = site.synced_pieces()
        process.wait_until(lambda: site.synced_pieces() > durable, "more is synced")
        image.cut_power()
        process.wait(1)

    with as_storage(image.mounted()):
        assert_resumes(site, large, words)


@pytest.mark.parametrize("step", ["write", "fsync", "close"])
def test_a_full_quota_ends_packing_cleanly(lustre, step):
    weights = write_packable_model(lustre.scratch / "m", 5 * PIECE)
    lustre.imitation.exceed_quota(step, after_bytes=PIECE, tier="work")

    lustre.run("promote", weights, "--compress", code=5)

    lustre.imitation.lift_quota()
    assert contents(lustre.pull(lustre.promote(weights, "--compress"))) == contents(weights)
