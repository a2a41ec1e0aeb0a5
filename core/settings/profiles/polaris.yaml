# Polaris, at the ALCF. It has no scratch area, and its projects are not purged.
profile:
  folder: /lus/eagle/projects
pull_to: work
promote_to: work
tiers:
  work:
    path: /eagle/$STAGE_PROJECT
    shared: true
    quota: lfs
  scratch:
    purge_after: never
  local:  # On compute nodes, and wiped between jobs.
    path: /local/scratch
