#!/bin/bash
# Trains with a Python environment and a data set of many small files, both on each node's own disk.
# Bundle and tag them on a login node, and again whenever they change:
#   stage promote ~/envs/train --bundle --to work:envs --tag env@current
#   stage promote "$SCRATCH/images" --bundle --to work:data --tag images@current
# Then run it where your train.py is:
#   sbatch --account=PROJECT small-files.sbatch env@current images@current [FLAGS OF train.py]
#SBATCH --nodes=2 --ntasks-per-node=1
#SBATCH --time=04:00:00
set -euo pipefail # A failed pull must end the job.
: "${2:?give an environment and a data set}"

# Every node unpacks its own copies, at the same paths. Without a local disk, use --to ram.
ENV=$(stage pull "$1" --to local)
DATA=$(stage pull "$2" --to local)

# `activate` would lead back to the place where the environment was made.
export PATH=$ENV/bin:$PATH
srun "$ENV/bin/python" train.py --data "$DATA" "${@:3}"
