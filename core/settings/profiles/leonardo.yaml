# Leonardo, at CINECA.
profile:
  folder: /leonardo_work
  variables_win: true  # `chprj` points $WORK and $FAST at the project that the user chose.
pull_to: fast
promote_to: work
schedule_with: [scrontab, job]
slurm:
  partition: lrd_all_serial
  time_limit: 4h  # The most that it allows.
tiers:
  home:
    quota: [lfs, cindata]
  work:
    path: /leonardo_work/$STAGE_PROJECT
    shared: true
    quota: [lfs, cindata]
  fast:  # Not purged, despite its path.
    path: /leonardo_scratch/fast/$STAGE_PROJECT
    shared: true
    quota: [lfs, cindata]
  scratch:
    path: /leonardo_scratch/large/userexternal/$USER
    purge_after: 40d
    quota: none
