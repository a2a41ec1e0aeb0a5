# A notebook in the "percent" format: Jupytext and VS Code show each `# %%` as a cell, and
# `python notebook.py` runs them all. It needs `pip install` of the wheel, and nothing else.

# %% Choose a model in $WORK/models, and a trainer's output folder.
import os

import stage_hpc

MODEL = os.environ.get("MODEL", "Llama-3.3-70B-Instruct")
RUN = os.environ.get("RUN", "scratch:runs/ft")

# %% Bring the model to fast storage. Running this cell again copies nothing.
model = stage_hpc.pull(MODEL)
print("load the model from", model)

# %% See what the trainer has saved, and what it would resume from.
for checkpoint in stage_hpc.ls(RUN).get("checkpoints", []):
    print("step", checkpoint["step"], "is", checkpoint["state"])
print("resume from", stage_hpc.latest(RUN, allow_none=True))

# %% Keep the newest whole checkpoint where the purge cannot take it.
try:
    kept = stage_hpc.promote(RUN)
except stage_hpc.NoRoomError as error:
    print("there is no room:", error.remedy)
else:
    print("kept", kept, "from", stage_hpc.show(kept)["source"])
