# Alps, at CSCS. The sources are these pages of https://docs.cscs.ch, as of August 2026:
#   [1] storage/filesystems   [2] platforms/mlp   [3] running/slurm   [4] storage/transfer
# $SCRATCH names `scratch` on Daint, Eiger and Santis, but `fast` on Clariden and Bristen [1].
# Their terms differ, so the variable is not used.
profile:
  folder: /capstor/scratch/cscs
  work_variable: $STORE  # On Daint and Eiger [1].
  project_is_account: true  # [3]
pull_to: scratch  # Every user has it [1], and it suits large sequential reads [2].
promote_to: work
slurm:
  partition: xfer  # For copies between the site's file systems [4], of at most a day [3].
  time_limit: 24h
tiers:
  work:  # The project's store on the machine learning platform, which is not cleaned [2].
    path: /capstor/store/cscs/swissai/$STAGE_PROJECT
    shared: true
  scratch:  # [1]
    path: /capstor/scratch/cscs/$USER
    purge_after: 30d
  fast:  # NVMe drives, for one user [1, 2].
    path: /iopsstor/scratch/cscs/$USER
    shared: false
    purge_after: 14d
