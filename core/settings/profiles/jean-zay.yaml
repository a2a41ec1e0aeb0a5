# Jean Zay, at IDRIS. The sources are these pages of http://www.idris.fr:
#   [1] en/docs/jean-zay/environnement/espaces-disques
#   [2] en/docs/jean-zay/environnement/espaces-disques-quota
#   [3] en/docs/jean-zay/slurm/slurm_partitions_cpu
#   [4] eng/jean-zay/cpu/jean-zay-cpu-calculateurs-disques-eng.html
#   [5] The title of the FAQ suppression-fichiers-scratch-30j; its text was not available.
# `work` and `scratch` are $WORK and $SCRATCH, as by default [1].
profile:
  variables: [DSDIR, CCFRHOME]  # [1, 4]
pull_to: scratch
promote_to: work
slurm:
  partition: archive  # For copying and moving files. It is not billed, and allows 20 hours [3].
  time_limit: 20h
tiers:
  scratch:
    purge_after: 30d  # [5]
  common:  # The part of WORK that the project shares [2]. WORK is permanent [4].
    path: $ALL_CCFRWORK
    shared: true
    lasting: true
