"""How `--safetensors` works with the other commands. tests/core has its conversions."""

import json
import shutil

from support.lifecycle import age_leases, sweep
from support.matrix import once
from support.runs import write_evaluated
from support.samples import PIECE, write, write_checkpoint, write_safetensors
from support.trees import contents, names
from support.watching import Watch, save_and_wait

AS_FP32 = ("--safetensors", "--dtype", "fp32")


def header_of(file):
    content = file.read_bytes()
    return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])


def test_it_is_an_item_with_the_side_files_and_survives_packing(site, run):
    save = write_checkpoint(run, 1, PIECE + 2)
    write(save / "tokenizer.json", "{}")

    item = site.promote(run, *AS_FP32, "--tag", "chat@prod")
    packed = site.promote(run, *AS_FP32, "--compress", "--as", "packed")

    assert item == site.promoted / "ft/checkpoint-1-fp32"
    assert set(names(item)) - {".stage"} == {"config.json", "model.safetensors", "tokenizer.json"}
    assert header_of(item / "model.safetensors")["weight"]["dtype"] == "F32"
    assert contents(site.pull("chat@prod")) == contents(site.pull(packed)) == contents(item)
    site.run("verify", item)


@once
def test_it_is_no_copy_of_the_checkpoint(site, run):
    write_checkpoint(run, 1)
    assert "--move would delete" in site.run("promote", run, *AS_FP32, "--move", code=2).err
    site.promote(run, *AS_FP32)
    assert site.json("show", run / "checkpoint-1")["copies"] == []
    shutil.rmtree(run)

    for place in run, site.promoted / "ft":
        assert site.run("latest", place, "--loadable", code=None).out == ""


@once
def test_it_adds_no_readers_outside_a_shared_tier(site, run):
    (write_checkpoint(run, 1) / "model.safetensors").chmod(0o600)

    item = site.promote(run, *AS_FP32, "--to", site.outside)

    assert (item / "model.safetensors").stat().st_mode & 0o777 == 0o400


@once
def test_wrong_flags_are_named(site, run):
    assert "needs --safetensors" in site.run("promote", run, "--dtype", "bf16", code=2).err
    assert "bf16, fp16" in site.run("promote", run, "--safetensors", "--dtype", "i8", code=2).err


@once
def test_watch_exports_each_copy_and_drops_the_export_with_it(site, run):
    copies = site.promoted / "ft"
    write_evaluated(run, 1, eval_loss=1.0)
    asked_for = site.promote(run, *AS_FP32)
    watch = Watch(site, run, *AS_FP32, "--keep-last", "1")
    watch.process.wait_until((copies / "checkpoint-1").exists, "it has copied the first save")

    assert save_and_wait(watch.process, run, 2) == copies / "checkpoint-2-fp32"
    save_and_wait(watch.process, run, 3)
    watch.process.wait_until(lambda: not (copies / "checkpoint-2-fp32").exists(), "it has gone")
    watch.end()

    kept = {name for name in names(copies) if not name.startswith(".")}
    assert kept == {asked_for.name, "checkpoint-3", "checkpoint-3-fp32"}


@once
def test_a_copy_waits_for_the_lease_on_its_export(site, run):
    copies = site.promoted / "ft"
    write_evaluated(run, 1, eval_loss=1.0)
    watch = Watch(site, run, *AS_FP32)
    watch.process.wait_until((copies / "checkpoint-1-fp32").exists, "it has exported the first")
    site.pull(copies / "checkpoint-1-fp32", "--to", copies)
    save_and_wait(watch.process, run, 2)
    watch.end()
    site.run("track", run, "--keep-last", "1")

    sweep(site)
    assert {"checkpoint-1", "checkpoint-1-fp32"} <= set(names(copies))
    age_leases(site.work, 2)
    sweep(site)
    assert not {"checkpoint-1", "checkpoint-1-fp32"} & set(names(copies))


@once
def test_a_part_of_a_pipeline_keeps_the_name_that_its_loader_expects(site):
    pipeline = site.scratch / "pipeline"
    for part in "unet", "unet_ema":
        write_safetensors(pipeline / part / "diffusion_pytorch_model.safetensors")
    write(pipeline / "unet/additional_chat_templates/tools.jinja")

    item = site.promote(pipeline, *AS_FP32, "--key", "unet")

    assert sorted(contents(item)) == [
        "additional_chat_templates",
        "additional_chat_templates/tools.jinja",
        "diffusion_pytorch_model.safetensors",
    ]


@once
def test_a_packed_checkpoint_is_refused_with_the_way_out(site, run):
    packed = site.promote(write_checkpoint(run, 1), "--compress")

    assert "stage pull" in site.run("promote", packed, *AS_FP32, code=2).err
