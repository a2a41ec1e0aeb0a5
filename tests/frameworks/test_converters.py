"""`promote --safetensors` gives what the frameworks' own converters give for their real saves."""

import os
from pathlib import Path

import pytest

once = pytest.mark.parametrize("engine", [""], ids=["auto"])
in_ci, interop = pytest.mark.system, pytest.mark.interop


@pytest.fixture
def check(site, worker, run):
    def check(save, dtype=None):
        flags = ["--dtype", dtype] if dtype else []
        item = site.promote(run, "--safetensors", *flags)
        found = worker.call("export.compare", item, save=save, dtype=dtype)
        assert found == {"different": [], "missing": [], "extra": []}

    return check


@once
@pytest.mark.parametrize(
    ("ranks", "flat"),
    [
        pytest.param(2, False, marks=in_ci),
        pytest.param(3, False, marks=interop),
        pytest.param(3, True, marks=interop),
    ],
)
def test_fsdp(worker, run, check, ranks, flat):
    worker.call("export.save_fsdp", run / "step-1", ranks=ranks, flat=flat)

    check(run / "step-1")
    check(run / "step-1", "bf16")


@interop
@pytest.mark.parametrize("mesh", [[2], [3], [2, 2]], ids=str)
def test_any_sharding(worker, run, check, mesh):
    worker.call("export.save_grid", run / "step-1", mesh=mesh)

    check(run / "step-1")
    check(run / "step-1", "fp16")


@in_ci
@once
def test_a_torch_file_with_views_and_many_dtypes(worker, run, check):
    worker.call("export.save_file", run / "checkpoint-1.pt")

    check(run / "checkpoint-1.pt")


@in_ci
@once
def test_nothing_else_is_exported_in_the_place_of_a_pickled_module(site, worker, run):
    worker.call("export.save_module", run / "checkpoint-1.pt")

    assert "'model' is a pickled nn.Module" in site.run("promote", run, "--safetensors", code=2).err
    site.promote(run, "--safetensors", "--key", "ema")


@in_ci
@once
@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
def test_values_are_rounded_as_torch_rounds_them(worker, run, check, dtype):
    worker.call("export.save_hard_values", run / "model-1.pt", dtype=dtype)

    check(run / "model-1.pt", dtype)


@interop
@once
@pytest.mark.parametrize(("ranks", "bf16"), [(2, False), (3, True)])
@pytest.mark.parametrize("zero", [1, 2, 3])
def test_zero(worker, run, check, zero, ranks, bf16):
    worker.call("export_zero.save", run / "global_step2", ranks=ranks, zero=zero, bf16=bf16)

    check(run / "global_step2")
    check(run / "global_step2", "bf16")


@interop
@once
@pytest.mark.parametrize(("trainer", "name"), [("fsdp", "step-2"), ("zero3", "global_step2")])
def test_a_trained_gpt2_gives_the_same_logits(site, worker, run, trainer, name):
    cache = Path(os.environ["STAGE_HUB_CACHE"])
    live = worker.call(f"export_gpt2.{trainer}", run / name, cache=cache)

    item = site.promote(run, "--safetensors")

    assert worker.call("gpt2.load", item)["logits"] == live
    assert worker.call("gpt2.load_cached", cache)["logits"] != live
