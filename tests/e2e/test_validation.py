"""`pull` checks the structure of its source, since a hash would only certify a truncation."""

import json
import os
import pickle
import struct

import pytest

from support.matrix import once, twice
from support.runs import MEGATRON_TRACKER, write_megatron, write_unfinished
from support.samples import (
    shard_name,
    write,
    write_checkpoint,
    write_model,
    write_random,
    write_safetensors,
    write_torch_zip,
)
from support.trees import contents, cut_tail, names


@twice
@pytest.mark.parametrize(
    ("name", "save", "lost", "is_lone"),
    [("model.safetensors", write_safetensors, 1, False), ("model.pt", write_torch_zip, 22, True)],
    ids=["in-a-folder", "lone"],
)
def test_a_truncated_container_is_refused_by_name(site, name, save, lost, is_lone):
    path = save(site.work / "broken/sub" / name)
    cut_tail(path, lost)

    result = site.run("pull", path if is_lone else site.work / "broken", code=4)

    assert name in result.err
    assert (result.out, names(site.pulled)) == ("", [])


@once
@pytest.mark.parametrize("folder", ["", "text_encoder"], ids=["model", "pipeline"])
def test_a_shard_that_the_index_names_must_be_there(site, folder):
    source = site.work / "sharded"
    (write_model(source / folder, shards=3) / shard_name(2, 3)).unlink()

    assert shard_name(2, 3) in site.run("pull", source, code=4).err


@once
def test_an_unfinished_checkpoint_is_refused(site, run):
    assert "trainer_state.json" in site.run("pull", write_unfinished(run, 100), code=4).err


@once
def test_a_source_that_lies_at_the_destination_is_checked_too(site):
    cut_tail(write_model(site.pulled / "tiny") / "model.safetensors")

    assert "model.safetensors" in site.run("pull", "tiny", code=4).err


@once
def test_a_dry_run_and_or_source_check_the_source_too(site, model):
    cut_tail(model / "model.safetensors")

    for flag in ("--dry-run", "--or-source"):
        assert site.run("pull", model, flag, code=4).out == ""


@once
def test_force_takes_a_damaged_source_and_a_later_plain_pull_still_refuses(site, model):
    cut_tail(model / "model.safetensors")

    assert contents(site.pull(model, "--force")) == contents(model)

    site.run("pull", model, code=4)
    site.run("pull", site.pulled / "tiny", code=4)
    assert contents(site.pull(write_model(model))) == contents(model)


@once
def test_a_damaged_file_that_is_filtered_out_does_not_count(site, model):
    expected = contents(model)
    cut_tail(write_torch_zip(model / "original/consolidated.pth"), 22)

    assert contents(site.pull(model, "--exclude", "original")) == expected


@once
def test_unknown_formats_and_dtypes_are_not_damage(site, model):
    header = json.dumps({"w": {"dtype": "F2_NEW", "shape": [32], "data_offsets": [0, 8]}}).encode()
    write(model / "model.safetensors", struct.pack("<Q", len(header)) + header + bytes(8))
    write_random(model / "tokens.bin")
    write(model / "mixed.pt", pickle.dumps({}, protocol=2) + b"raw numbers")

    assert contents(site.pull(model)) == contents(model)


@once
def test_copy_takes_damaged_files_as_they_are(site, model):
    cut_tail(model / "model.safetensors")

    assert contents(site.copy(model, site.scratch / "copy")) == contents(model)


@once
def test_a_pickle_is_read_without_being_executed(site, run):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(site.outside / "executed"),)

    checkpoint = write_checkpoint(run, 100)
    write_torch_zip(checkpoint / "training_args.bin", state=MakesAFolder())

    for command in ("latest", "ls", "promote", "pull"):
        site.run(command, checkpoint)

    assert names(site.outside) == []


@once
def test_a_filter_excuses_only_the_file_that_it_leaves_out(site):
    source = write_model(site.work / "m", shards=3)
    (source / shard_name(2, 3)).unlink()

    assert shard_name(2, 3) in site.run("pull", source, "--exclude", "*.md", code=4).err
    site.run("pull", source, "--include", "*.json")


@once
def test_a_run_is_pulled_with_a_warning_of_its_unfinished_save(site, run):
    write_checkpoint(run, 100)
    write_unfinished(run, 200)

    warnings = site.run("pull", run).err

    assert "checkpoint-200 is not whole" in warnings
    assert "checkpoint-100" not in warnings


@once
def test_a_config_without_weights_gets_a_warning(site):
    write(site.work / "bert/config.json", '{"model_type": "bert"}')

    assert "no weights" in site.run("pull", "work:bert").err


@once
def test_a_pulled_save_has_the_pointer_that_its_loader_needs(site, run):
    older = write_megatron(run, 10)
    write_megatron(run, 20)

    path = site.pull(older)

    assert (path / MEGATRON_TRACKER).read_text() == "10"
    assert (path / older.name).is_dir()
