# Odin. Its FSx for Lustre mounts mirror S3 buckets, and a delete can reach the bucket.
profile:
  folder: /mnt/odin
pull_to: odin
promote_to: odin
tiers:
  odin:
    path: /mnt/odin
    lasting: true
    auto_remove: false
  qcs:
    path: /mnt/qcs
    lasting: true
    auto_remove: false
  scratch:
    purge_after: never
