# Frontier, at the OLCF. The sources are these pages of https://docs.olcf.ornl.gov, as of July 2026:
#   [1] data/index.html   [2] systems/frontier_user_guide.html
# The archive, Kronos, is left out, since compute nodes do not mount it [1].
profile:
  folder: /lustre/orion
  project_is_account: true  # [2]
pull_to: fast
promote_to: work
tiers:
  work:  # Project Home: NFS, of 50 GB. It is the project's only area here that is not purged [1].
    path: /ccs/proj/$STAGE_PROJECT
    shared: true
  fast:  # Project Work [1].
    path: /lustre/orion/$STAGE_PROJECT/proj-shared
    shared: true
    purge_after: 90d
  scratch:  # Member Work [1].
    path: /lustre/orion/$STAGE_PROJECT/scratch/$USER
    purge_after: 90d
  local:  # NVMe drives, in a job that asked for them with `-C nvme` [2].
    path: /mnt/bb/$USER
