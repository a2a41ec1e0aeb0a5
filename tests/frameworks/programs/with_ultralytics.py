"""Ultralytics' trainer, on a classifier of two layers. Its `resume` takes a file."""

import json
import tempfile
from pathlib import Path

import numpy
from PIL import Image
from ultralytics import YOLO, settings

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal

MODEL = {"nc": 2, "backbone": [[-1, 1, "Conv", [8, 3, 2]]], "head": [[-1, 1, "Classify", ["nc"]]]}
BATCH = 2

settings.update(sync=False, raytune=False)


def write_images(folder: Path) -> Path:
    chance = numpy.random.default_rng(0)
    for kind in "train/a", "train/b", "val/a", "val/b":
        (folder / kind).mkdir(parents=True)
        for number in range(SAVE_STEPS):
            pixels = chance.integers(256, size=(32, 32, 3), dtype="uint8")
            Image.fromarray(pixels).save(folder / kind / f"{number}.png")
    return folder


def train(run: Path, resume: str | None = None, dies: bool = False) -> Journal:
    journal, work = open_journal(dies), Path(tempfile.mkdtemp())
    data = str(write_images(work / "images"))
    if resume:
        YOLO(resume).train(resume=True, data=data)
        return journal
    (work / "tiny-cls.yaml").write_text(json.dumps(MODEL))
    YOLO(work / "tiny-cls.yaml").train(
        data=data,
        project=run.parent,
        name=run.name,
        exist_ok=True,
        epochs=STEPS // SAVE_STEPS,
        save_period=1,
        batch=BATCH,
        nbs=BATCH,
        imgsz=32,
        optimizer="AdamW",
        device="cpu",
        workers=0,
        val=False,
        amp=False,  # Its check downloads a model,
        plots=False,  # and these a font.
        pretrained=False,
    )
    return journal


def infer(path: Path) -> str:
    return model_print(YOLO(path).model.parameters())
