#!/bin/bash
# Fine-tunes on two of Leonardo's GPU nodes, and goes on from its last checkpoint if it is submitted
# again. Run it where your train.py is:  sbatch --account=PROJECT finetune.sbatch MODEL
#SBATCH --partition=boost_usr_prod
#SBATCH --nodes=2 --ntasks-per-node=4 --gres=gpu:4
#SBATCH --time=24:00:00 --requeue --open-mode=append
set -euo pipefail # A failed pull must end the job.

RUN=$SCRATCH/runs/ft
MODEL=$(stage pull "$1" --warm)
RESUME=$(stage latest "$RUN" --allow-none)

# Each checkpoint is copied to $WORK as soon as it is whole.
stage watch "$RUN" --keep-last 2 --keep-best 1 -- \
  srun python train.py --model "$MODEL" --out "$RUN" ${RESUME:+--resume "$RESUME"}

# What you promote stays, whatever the rules say.
stage promote "$RUN" --best
