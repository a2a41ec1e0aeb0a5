#!/bin/bash
# Fine-tunes on two of Leonardo's GPU nodes. Run it where your train.py is:
#   sbatch --account=PROJECT finetune.sbatch MODEL RUN_NAME [FLAGS OF train.py]
# Give each experiment its own RUN_NAME. A job that is requeued, or submitted again with the same
# name, goes on from the run's newest complete checkpoint.
#SBATCH --partition=boost_usr_prod
#SBATCH --nodes=2 --ntasks-per-node=4 --gres=gpu:4
#SBATCH --time=24:00:00 --requeue --open-mode=append
set -euo pipefail # A failed pull must end the job.

RUN=$SCRATCH/runs/${2:?give a model and a name for the run}
MODEL=$(stage pull "$1" --warm)
RESUME=$(stage latest "$RUN" --allow-none)

# Each checkpoint is copied to $WORK as soon as it is complete, and the team can read the copies.
# The --keep flags also let your nightly sweep drop the run's other checkpoints from scratch.
stage watch "$RUN" --keep-last 3 --keep-best 1 -- \
  srun python train.py --model "$MODEL" --out "$RUN" ${RESUME:+--resume "$RESUME"} "${@:3}"

# What you promote stays, whatever the rules say.
stage promote "$RUN" --best
