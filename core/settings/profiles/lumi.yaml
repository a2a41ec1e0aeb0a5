# LUMI, at CSC. The site reserves the right to purge scratch after 90 days and flash after 30, but
# has that switched off. So neither counts as lasting, and `purge_after` is left to the user.
profile:
  folder: /appl/lumi
  # A job must name an account: https://docs.lumi-supercomputer.eu/runjobs/scheduled-jobs/batch-job/
  project_is_account: true
pull_to: fast
promote_to: work
tiers:
  work:
    path: /project/$STAGE_PROJECT
    shared: true
    quota: lfs
  fast:
    path: /flash/$STAGE_PROJECT
    shared: true
    lasting: false
    quota: lfs
  scratch:
    path: /scratch/$STAGE_PROJECT
    shared: true
    purge_after: never
    quota: lfs
