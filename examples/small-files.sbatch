#!/bin/bash
# Trains with a Python environment and a data set of many small files, both on each node's own disk.
# Bundle them once, on a login node:
#   stage promote ~/envs/train --bundle --to work:envs
#   stage promote "$SCRATCH/images" --bundle --to work:data
# Then run it where your train.py is:  sbatch --account=PROJECT small-files.sbatch
#SBATCH --nodes=2 --ntasks-per-node=1
#SBATCH --time=04:00:00
set -euo pipefail # A failed pull must end the job.

# Every node unpacks its own copies, at the same paths. Without a local disk, use --to ram.
ENV=$(stage pull work:envs/train --to local)
DATA=$(stage pull work:data/images --to local)

# `activate` would lead back to the place where the environment was made.
export PATH=$ENV/bin:$PATH
srun "$ENV/bin/python" train.py --data "$DATA"
