#!/bin/bash
# Runs one MPI rank for each GPU of two of Leonardo's nodes.
# Run it where your infer.py is. MODEL is a name, a path, or a tag such as chat@prod:
#   sbatch --account=PROJECT inference.sbatch MODEL [FLAGS OF infer.py]
#SBATCH --partition=boost_usr_prod
#SBATCH --nodes=2 --ntasks-per-node=4 --gres=gpu:4
#SBATCH --time=01:00:00
set -euo pipefail # A failed pull must end the job.

# Pull once, before mpirun. If $FAST is full, the ranks read the model where it is.
MODEL=$(stage pull "${1:?give a model}" --or-source --warm)
mpirun -np "$SLURM_NTASKS" python infer.py --model "$MODEL" "${@:2}"
