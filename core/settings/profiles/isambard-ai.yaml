# Isambard-AI, at BriCS. The source of everything here is
# https://docs.isambard.ac.uk/user-documentation/information/system-storage/
profile:
  variables: [PROJECTDIR, PROJECTDIR_PUBLIC, SCRATCHDIR]
pull_to: scratch
promote_to: work
tiers:
  work:  # It is deleted after the project's end.
    path: $PROJECTDIR
    shared: true
    quota: lfs
  scratch:
    path: $SCRATCHDIR
    # The page's text gives 60 days for all scratch areas, and its table only for Isambard 3, which
    # has the same variables. The shorter term is the safe one.
    purge_after: 60d
    quota: lfs
  local:  # On compute nodes a RAM disk of 48 GiB, which is wiped after the job.
    path: $LOCALDIR
