# Perlmutter, at NERSC. The sources are these pages of https://docs.nersc.gov:
#   [1] filesystems/perlmutter-scratch   [2] filesystems/community
profile:
  folder: /pscratch/sd  # [1]
pull_to: scratch  # It is all flash, and jobs should run from it [1].
promote_to: work
tiers:
  work:  # The Community File System has a folder and a group for each project [2].
    path: /global/cfs/cdirs/$STAGE_PROJECT
    shared: true
  scratch:  # [1]
    path: $PSCRATCH
    purge_after: 8w
