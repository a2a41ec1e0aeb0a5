"""Packed copies: what they hold, what opens them, and how they come back."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from support.matrix import once, twice
from support.packed import (
    BF16_SHARE,
    FORMS,
    UNPACK_SCRIPT,
    bf16,
    write_packable_model,
    write_weights,
)
from support.samples import MIB, PIECE, write, write_files, write_random
from support.trees import contents, cut_tail, describe, files, mode, names, stamps, total_bytes

SAMPLES = Path(__file__).parents[1] / "samples"

each_form = pytest.mark.parametrize("form", FORMS)


@pytest.fixture
def weights(site):
    return write_packable_model(site.work / "models/m")


@pytest.fixture
def odd_tree(site):
    top = site.outside / "odd"
    for size in (1, 63, 4097, 128 << 10, (128 << 10) + 1, PIECE - 1, PIECE, PIECE + 1):
        write(top / f"sizes/{size}.dat", bf16(size))
    for name in ("a", "a.stz", "a.zst", "b", "b.stz/c", "b.zst/c", "n" * 255, "-x %41\n\udcff"):
        write(top / name, os.fsencode(name) * 9)
    write(top / "empty", "")
    write(top / "run.sh", "#!/bin/sh\n").chmod(0o755)
    (top / "no-files").mkdir()
    (top / "sizes/link").symlink_to("../run.sh")
    (top / "folder-link").symlink_to("sizes")
    return top


@each_form
def test_a_model_is_promoted_packed_and_pulled_back(site, weights, form):
    expected = contents(weights)

    report = site.json("promote", weights, f"--compress={form}", "--to", "scratch", "--verify")
    item = Path(report["item"])
    shutil.rmtree(weights)

    assert sorted(files(item)) == [name + FORMS[form] for name in sorted(expected)]
    assert (report["packing"], report["bytes_packed"]) == (form, total_bytes(item))
    share = report["bytes_packed"] / report["bytes_total"]
    assert share == pytest.approx(BF16_SHARE if form == "tensor" else 0.78, abs=0.02)
    site.run("verify", item)
    assert contents(site.pull(item)) == expected
    assert site.json("pull", item)["bytes_copied"] == 0


@twice
@each_form
def test_any_tree_comes_back_the_same(site, odd_tree, form):
    packed = site.copy(odd_tree, site.work / "packed", f"--compress={form}")

    site.run("verify", packed)
    assert contents(site.copy(packed, site.scratch / "back")) == contents(odd_tree)
    assert site.json("copy", odd_tree, packed, f"--compress={form}")["action"] == "none"


@once
@each_form
def test_the_standalone_script_restores_an_item(site, odd_tree, form):
    write_weights(odd_tree / "model.safetensors", 200_000)
    for size in (PIECE - 1, PIECE):
        (odd_tree / f"sizes/{size}.dat").unlink()
    packed = site.copy(odd_tree, site.work / "packed", f"--compress={form}")

    site.spawn(*UNPACK_SCRIPT, packed, site.outside / "back", env={"PATH": os.defpath}).wait()

    assert contents(site.outside / "back") == contents(odd_tree)


@once
def test_zstd_opens_what_is_packed_for_it(site, weights):
    packed = site.copy(weights, site.outside / "packed", "--compress=zstd")
    lone = site.copy(write(site.outside / "empty", ""), site.outside / "e.zst", "--compress=zstd")

    site.spawn("zstd", "-d", "--rm", *files(packed).values(), lone).wait()

    assert contents(packed) == contents(weights)
    assert (site.outside / "e").read_bytes() == b""


@once
@each_form
def test_the_frozen_samples_open(site, form):
    item = shutil.copytree(SAMPLES / f"packed-1-{form}", site.outside / "item")
    lines = (SAMPLES / "packed-1.sha256").read_text().splitlines()
    expected = dict(reversed(line.split()) for line in lines)

    site.spawn(*UNPACK_SCRIPT, item, site.outside / "script", env={"PATH": os.defpath}).wait()

    for back in (site.copy(item, site.outside / "back"), site.outside / "script"):
        found = {
            n: hashlib.sha256(path.read_bytes()).hexdigest() for n, path in files(back).items()
        }
        assert found == expected


@once
def test_noise_zeros_and_text_take_what_they_should(site):
    source = write_random(site.outside / "data/noise.dat", PIECE + 5).parent
    write(source / "zeros.dat", bytes(3 * PIECE))
    write(source / "log.txt", "".join(f"step {n}: loss {1 / n:.3}\n" for n in range(1, 50_000)))
    with (source / "sparse.dat").open("wb") as sparse:
        sparse.truncate(5 * PIECE)

    packed = site.copy(source, site.work / "packed", "--compress")

    def share(name):
        return (packed / f"{name}.stz").stat().st_size / (source / name).stat().st_size

    assert 1 < share("noise.dat") < 1.0001
    assert share("zeros.dat") < 0.0001
    assert share("log.txt") < 0.15
    assert (site.copy(packed, site.work / "back") / "sparse.dat").stat().st_blocks == 0


@once
def test_each_form_is_a_version_of_its_own(site, weights):
    def promote_each():
        return [site.promote(weights, f"--compress={form}") for form in ("none", *FORMS)]

    paths = promote_each()

    assert len(set(paths)) == 3
    assert promote_each() == paths
    assert contents(paths[0]) == contents(weights)
    listed = {Path(item["path"]): item for item in site.json("ls")["items"]}
    assert [listed[path]["packing"] for path in paths] == ["plain", *FORMS]
    assert len({item["id"] for item in listed.values()}) == 1
    assert site.run("ls").out.count("complete, packed") == 2


@once
def test_a_path_that_held_a_plain_copy_never_gets_a_packed_one(site, weights):
    plain = site.promote(weights)
    shutil.rmtree(plain)

    assert site.promote(weights, "--compress") != plain
    assert site.promote(weights) == plain


@once
def test_a_tier_packs_what_is_promoted_to_it_but_not_what_is_pulled_or_copied(site, weights):
    site.configure(tiers={"fast": {"compress": True}, "home": {"compress": "zstd"}})

    report = site.json("promote", weights, "--to", "fast", "--to", "home", "--to", "scratch")

    assert [one["packing"] for one in report["transfers"]] == ["tensor", "zstd", "plain"]
    assert report["bytes_copied"] == total_bytes(weights)
    for one in report["transfers"]:
        site.run("verify", one["item"])
    assert contents(site.pull(weights)) == contents(weights)
    assert contents(site.copy(weights, "fast:copy")) == contents(weights)
    assert contents(site.promote(weights, "--to", "fast", "--compress=none")) == contents(weights)


@once
@each_form
def test_sums_are_those_of_the_originals_and_write_nothing(site, weights, form):
    packed = site.promote(weights, f"--compress={form}")
    before = stamps(packed)

    assert site.run("sums", packed, "--sha256").out == site.run("sums", weights, "--sha256").out
    assert stamps(packed) == before
    assert site.drafts() == []


@once
@each_form
@pytest.mark.parametrize("suffix", ["", "usual"])
def test_a_lone_file_is_packed_and_unpacked_under_any_name(site, weights, form, suffix):
    file = weights / "model.safetensors"
    packed = site.outside / f"model.safetensors{FORMS[form] if suffix else ''}"

    site.copy(file, packed, f"--compress={form}", "--verify")

    assert packed.stat().st_size < 0.8 * file.stat().st_size
    assert site.json("copy", file, packed, f"--compress={form}")["action"] == "none"
    site.run("copy", file, packed, code=2)
    assert describe(site.copy(packed, site.outside / "back")) == describe(file)
    pulled = site.pull(packed)
    assert (pulled.name, describe(pulled)) == (file.name, describe(file))


@once
def test_a_zst_file_from_elsewhere_is_only_a_file(site):
    site.spawn("zstd", "--rm", write(site.outside / "data/part", "text " * 99)).wait()
    source = site.outside / "data"

    assert describe(site.copy(source / "part.zst", "work:a")) == describe(source / "part.zst")
    assert contents(site.pull(site.promote(source, "--compress=zstd"))) == contents(source)


@once
def test_one_form_is_turned_into_another(site, weights):
    tensor = site.copy(weights, "work:a", "--compress")

    again = site.copy(site.copy(tensor, "work:b", "--compress=zstd"), "work:c", "--compress")

    assert contents(again) == contents(tensor)


@once
def test_a_filter_and_a_folder_take_parts_of_a_packed_item(site, odd_tree):
    packed = site.copy(odd_tree, "work:packed", "--compress")

    some = site.copy(packed, "scratch:some", "--include", "*.sh", "--include", "a.*")
    assert names(some) == [".stage", "a.stz", "a.zst", "run.sh"]
    assert contents(site.copy(packed / "b.zst", "scratch:b")) == contents(odd_tree / "b.zst")
    assert "run.sh" in site.run("copy", packed, "scratch:x", "--exclude", "*.sh", code=2).err


@once
def test_items_inside_a_larger_tree_are_copied_as_they_are(site, weights):
    item = site.promote(weights, "--compress")

    copy = site.copy(item.parent, "scratch:all") / item.name

    assert contents(copy) == contents(item)
    assert contents(site.pull(copy)) == contents(weights)


@once
def test_pull_checks_the_structure_inside_a_packed_copy(site, weights):
    cut_tail(weights / "model.safetensors")
    packed = site.copy(weights, "scratch:packed", "--compress")

    assert "model.safetensors is 1 byte short" in site.run("pull", packed, code=4).err


@once
def test_pull_never_prints_a_packed_item(site, weights):
    in_place = site.promote(weights, "--compress", "--to", site.pulled)
    assert in_place == site.pulled / "m"
    expected = contents(weights)
    shutil.rmtree(weights)

    site.configure(tiers={"fast": {"budget": "7M"}})
    assert site.run("pull", in_place, "--or-source", code=5).out == ""
    site.configure()
    for source in (in_place, "m", weights):
        result = site.run("pull", source, code=None)
        assert result.code == 3 if result.code else contents(result.path) == expected
    assert contents(site.pull("m")) == expected


@twice
def test_an_update_replaces_and_adds_packed_files(site):
    source = write_files(site.outside / "data", "a.dat", "b.dat", "gone.dat")
    write(source / "was-empty", "")
    packed = site.copy(source, "work:packed", "--compress")
    expected = contents(source)
    untouched = stamps(packed / "b.dat.stz")
    (source / "gone.dat").unlink()
    for name in ("a.dat", "new/c.dat", "was-empty"):
        write(source / name, bf16(MIB))

    site.copy(source, packed, "--compress", "--update")

    assert stamps(packed / "b.dat.stz") == untouched
    site.run("verify", packed)
    assert contents(site.copy(packed, "scratch:back")) == expected | contents(source)


@once
def test_a_copy_does_not_mix_forms(site, weights):
    plain, packed = site.copy(weights, "work:a"), site.copy(weights, "work:b", "--compress")
    before = stamps(site.work / "a"), stamps(site.work / "b")

    assert (
        "not compressed" in site.run("copy", weights, plain, "--compress", "--update", code=2).err
    )
    assert "--compress=tensor" in site.run("copy", weights, packed, "--update", code=2).err
    site.run("copy", weights, packed, "--compress=zstd", code=2)
    site.run("copy", weights, "fast:", "--compress", code=2)
    assert (stamps(site.work / "a"), stamps(site.work / "b")) == before


@once
def test_the_flag_takes_no_word_but_after_an_equals_sign(site, weights):
    assert site.json("promote", "--compress", weights)["packing"] == "tensor"
    assert "gzip" in site.run("promote", weights, "--compress=gzip", code=2).err
    site.configure(tiers={"work": {"compress": "ztsd"}})
    assert "zstd" in site.run("config", code=2).err


@once
def test_one_job_at_a_time_is_enough(site, odd_tree):
    packed = site.copy(odd_tree, "work:packed", "--compress", "--jobs", "1")

    assert contents(site.copy(packed, "scratch:back", "--jobs", "1")) == contents(odd_tree)


@once
def test_a_teammate_unpacks_a_packed_item(team):
    source = team.ann.own(write_packable_model(team.ann.scratch / "m", MIB))
    item = team.ann.promote(source, "--compress")

    assert mode(item / "model.safetensors.stz") == 0o440
    assert contents(team.bob.pull(item)) == contents(source)
    assert not team.eve.can_read(item)
