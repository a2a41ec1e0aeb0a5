# JUPITER, at JSC. Its own page on storage was not available. The source is the page of JURECA, for
# the variables that `jutil env activate -p PROJECT` sets on JSC's clusters:
# https://apps.fz-juelich.de/jsc/hps/jureca/environment.html
# JSC's 90-day purge is stated only for its older file server, so the term is left as assumed.
profile:
  folder: /e/project1  # This path is from users' job scripts, and serves only for detection.
pull_to: scratch
promote_to: work
tiers:
  work:
    path: $PROJECT
    shared: true
