"""What each real framework is made to write."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from frameworks.worker import Worker


@dataclass(frozen=True)
class Case:
    """For a whole copy of the newest save, load_save() gives what save() gave."""

    program: str  # As in programs/with_PROGRAM.py.
    newest: str  # From the run's folder; "." if the folder is saved over in place.
    step: int | None
    options: Mapping[str, object] = field(default_factory=dict)
    save_options: Mapping[str, object] = field(default_factory=dict)
    functions: tuple[str, str] = ("save", "load")
    resumable: bool = True
    save_loader: str | None = None  # For a save's own path, if load() takes a folder of saves.

    def save(self, worker: Worker, run: Path) -> object:
        function = f"{self.program}.{self.functions[0]}"
        return worker.call(function, run, **self.options, **self.save_options)

    def load(self, worker: Worker, path: Path) -> object:
        return worker.call(f"{self.program}.{self.functions[1]}", path, **self.options)

    def load_save(self, worker: Worker, save: Path) -> object:
        function = self.save_loader or self.functions[1]
        return worker.call(f"{self.program}.{function}", save, **self.options)


CASES = {
    "trainer": Case("trainer", "checkpoint-6", 6),
    "trainer-best": Case("trainer", "checkpoint-6", 6, {"scored": True}),
    "trainer-sharded": Case("trainer", "checkpoint-6", 6, {"sharded": True}),
    "trainer-peft": Case("trainer", "checkpoint-6", 6, {"adapter": True}),
    "trainer-only-model": Case(
        "trainer", "checkpoint-6", 6, functions=("save_weights", "infer"), resumable=False
    ),
    "peft": Case("peft", ".", None, resumable=False),
    "accelerate": Case("accelerate", "checkpoints/checkpoint_1", 1),
    "torch": Case("torch", "model-10.pt", 10),
    "dcp": Case("dcp", "step-4", 4),
    "lightning": Case("lightning", "last.ckpt", 6),
    "deepspeed-zero2": Case("deepspeed", "global_step4", 4, {"zero": 2}, save_loader="load_tag"),
    "deepspeed-zero3": Case("deepspeed", "global_step4", 4, {"zero": 3}, save_loader="load_tag"),
    "orbax": Case("orbax", "6", 6),
    "keras": Case("keras", "model-02.keras", 2, save_options={"suffix": ".keras"}),
    "keras-weights": Case(
        "keras", "model-02.weights.h5", 2, save_options={"suffix": ".weights.h5"}
    ),
    "tensorflow": Case("tensorflow", "ckpt-10", 10),
}
