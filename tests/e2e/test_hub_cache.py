"""`pull` from a Hugging Face cache."""

import os
import shlex
import shutil

import pytest

from support.hub import add_snapshot
from support.matrix import once, twice
from support.samples import PIECE, shard_name, write, write_files, write_model
from support.site import ANN, BOB, EVE, PROJECT
from support.trees import contents, flip_byte, names, stamps, walk


@pytest.fixture
def cache(site):
    return site.home / "cache/huggingface/hub"


@pytest.fixture
def upstream(spare):
    return write_model(spare / "upstream", shards=2)


def download_command(result):
    """The variables and the words of the command that a miss prints."""
    assignment, *words = shlex.split(result.err.rpartition("internet: ")[2])
    return dict([assignment.split("=", 1)]), words


@pytest.mark.parametrize("shared_store", [False, True], ids=["one-hop", "two-hops"])
def test_the_item_holds_real_files_and_outlives_the_cache(site, cache, spare, shared_store):
    upstream = write_model(spare / "upstream", PIECE + 2, shards=2)
    write(upstream / "sub/empty", b"")
    add_snapshot(cache, "org/tiny", upstream, shared_store=shared_store)
    before = stamps(cache)

    item = site.pull("hf:org/tiny")

    assert item == site.pulled / "tiny"
    assert stamps(cache) == before
    assert site.json("pull", "hf:org/tiny")["bytes_copied"] == 0
    shutil.rmtree(cache)
    assert contents(item) == contents(upstream)
    assert site.pull("hf:org/tiny") == item


@once
def test_every_way_to_name_a_cached_model_gives_one_item(site, cache, upstream):
    snapshot = add_snapshot(cache, "org/tiny", upstream, shared_store=True)
    revisions = ["main", snapshot.name, snapshot.name[:7]]

    for location in ("org/tiny", snapshot, snapshot.parent.parent):
        assert site.pull(location) == site.pulled / "tiny", location
    for revision in revisions:
        assert site.pull(f"hf:org/tiny@{revision}") == site.pulled / "tiny", revision

    assert contents(site.pulled / "tiny") == contents(upstream)


@once
def test_a_repository_may_have_no_organisation(site, cache, upstream):
    add_snapshot(cache, "gpt2", upstream)

    assert site.pull("hf:gpt2") == site.pulled / "gpt2"


@once
@pytest.mark.parametrize("ref", ["v1.0", "refs/pr/3"])
def test_each_revision_is_a_version_of_its_own(site, cache, upstream, model, ref):
    add_snapshot(cache, "org/tiny", upstream)
    add_snapshot(cache, "org/tiny", model, ref=ref)

    main, other = site.pull("hf:org/tiny"), site.pull(f"hf:org/tiny@{ref}")

    assert [contents(main), contents(other)] == [contents(upstream), contents(model)]


@once
def test_a_branch_that_moves_gives_a_new_version_but_not_within_a_job(site, cache, upstream):
    job = {"SLURM_JOB_ID": "7"}
    add_snapshot(cache, "org/tiny", upstream)
    first = site.pull("hf:org/tiny", env=job)
    add_snapshot(cache, "org/tiny", write_model(upstream, shards=2, seed=1))

    assert contents(site.pull("hf:org/tiny")) == contents(upstream) != contents(first)
    assert site.pull("hf:org/tiny", env=job) == first


@once
def test_models_of_two_organisations_never_share_a_path(site, cache, upstream, model):
    add_snapshot(cache, "one/tiny", upstream)
    add_snapshot(cache, "two/tiny", model)

    assert contents(site.pull("hf:one/tiny")) == contents(upstream)
    site.run("pull", "hf:three/tiny", code=3)
    assert contents(site.pull("hf:two/tiny")) == contents(model)


@once
def test_a_dataset_is_pulled_too(site, cache, spare):
    upstream = write_files(spare / "upstream", "README.md", "data/train.parquet")
    add_snapshot(cache, "org/corpus", upstream, kind="datasets")

    item = site.pull("hf:datasets/org/corpus")

    assert contents(item) == contents(upstream)
    assert site.pull("hf:org/corpus") == item


@once
def test_the_caches_own_variables_say_where_it_is(site, spare):
    variables = {"XDG_CACHE_HOME": None}
    for seed, (variable, below) in enumerate(
        [
            ("HOME", ".cache/huggingface/hub"),
            ("XDG_CACHE_HOME", "huggingface/hub"),
            ("HF_HOME", "hub"),
            ("HUGGINGFACE_HUB_CACHE", ""),
            ("HF_HUB_CACHE", ""),
        ]
    ):
        variables[variable] = site.home if variable == "HOME" else site.work / variable
        upstream = write_model(spare / variable, seed=seed)
        add_snapshot(variables[variable] / below, "org/tiny", upstream)

        assert contents(site.pull("hf:org/tiny", env=variables)) == contents(upstream), variable


@twice
@pytest.mark.parametrize("shared_store", [False, True], ids=["one-hop", "two-hops"])
@pytest.mark.parametrize(("name", "offset"), [(shard_name(2, 2), -1), ("config.json", 20)])
def test_a_blob_that_does_not_match_its_hash_is_refused(
    site, cache, upstream, name, offset, shared_store
):
    snapshot = add_snapshot(cache, "org/tiny", upstream, shared_store=shared_store)
    flip_byte((snapshot / name).resolve(), offset)

    assert name in site.run("pull", "hf:org/tiny", code=4).err
    assert names(site.pulled) == []


@once
def test_a_blobs_hash_is_checked_after_a_resume_too(site, cache, large_model):
    snapshot = add_snapshot(cache, "org/large", large_model)
    flip_byte((snapshot / "model.safetensors").resolve(), PIECE // 2)
    site.start_midway("pull", "hf:org/large").kill()

    assert "model.safetensors" in site.run("pull", "hf:org/large", code=4).err


@once
def test_a_repository_that_was_copied_without_the_shared_store_is_damaged(site, cache, upstream):
    add_snapshot(cache, "org/tiny", upstream, shared_store=True)
    shutil.rmtree(cache / "blobs")

    assert ".safetensors" in site.run("pull", "hf:org/tiny", code=4).err
    assert names(site.pulled) == []


@once
def test_a_download_that_was_cut_short_is_refused(site, cache, model):
    weights = add_snapshot(cache, "org/tiny", model) / "model.safetensors"
    blob = weights.resolve()
    blob.rename(f"{blob}.incomplete")
    weights.unlink()

    site.run("pull", "hf:org/tiny", code=4)


@once
@pytest.mark.parametrize(
    ("location", "words", "options"),
    [
        ("hf:org/tiny", [], {}),
        ("org/tiny", [], {}),
        ("hf:org/tiny@v2", ["--revision", "v2"], {"ref": "v2"}),
        ("hf:datasets/org/tiny", ["--repo-type", "dataset"], {"kind": "datasets"}),
    ],
)
def test_a_miss_prints_a_download_to_scratch_that_a_rerun_finds(
    site, upstream, location, words, options
):
    variables, command = download_command(site.run("pull", location, code=3))

    assert command == ["hf", "download", "org/tiny", *words]
    cache = site.root / variables["HF_HUB_CACHE"]
    assert site.scratch in cache.parents
    add_snapshot(cache, "org/tiny", upstream, **options)
    assert contents(site.pull(location)) == contents(upstream)


@once
def test_a_miss_keeps_a_cache_that_the_user_has_put_outside_home(site):
    result = site.run("pull", "hf:org/tiny", env={"HF_HOME": site.work / "my hf"}, code=3)

    assert download_command(result)[0] == {"HF_HUB_CACHE": str(site.work / "my hf/hub")}


@once
def test_a_ref_whose_snapshot_is_absent_is_a_miss(site, cache, upstream):
    add_snapshot(cache, "org/tiny", upstream, ref="old")
    write(cache / "models--org--tiny/refs/main", "0" * 40)

    assert "hf download" in site.run("pull", "hf:org/tiny", code=3).err


@once
@pytest.mark.parametrize("name", ["", "a/b/c", "../up", "org/tiny@", "org/tiny@../x", "org/a b"])
def test_what_is_no_repositorys_name_is_wrong_usage(site, name):
    site.run("pull", f"hf:{name}", code=2)


@once
def test_nothing_is_moved_out_of_a_cache(site, cache, upstream):
    add_snapshot(cache, "org/tiny", upstream)
    before = stamps(cache)

    site.run("promote", "hf:org/tiny", "--move", code=2)

    assert stamps(cache) == before


@twice
@pytest.mark.parametrize("fetcher", [ANN.uid, EVE.uid + 1])
def test_a_member_pulls_from_the_groups_cache_whoever_filled_it(site, team, upstream, fetcher):
    cache = site.work / "hub"
    add_snapshot(cache, "org/tiny", upstream, shared_store=True)
    for path in walk(cache):
        os.lchown(path, BOB.uid if path.is_symlink() else fetcher, PROJECT)
        path.chmod(0o2770 if path.is_dir() else 0o660)

    item = team.ann.pull("hf:org/tiny", env={"HF_HUB_CACHE": cache})

    assert contents(item) == contents(upstream)
    assert team.bob.can_read(item)


@once
def test_a_teammate_needs_no_cache_for_a_model_that_was_pulled(team, upstream):
    add_snapshot(team.ann.home / "cache/huggingface/hub", "org/tiny", upstream)
    team.ann.own(team.ann.home).chmod(0o700)

    item = team.ann.pull("hf:org/tiny")

    assert team.bob.pull("hf:org/tiny") == item
    assert team.bob.can_read(item)
