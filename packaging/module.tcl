#%Module1.0
# The module of stage for Environment Modules. It finds the program from its own place.
module-whatis "Moves models and checkpoints between the storage tiers of a cluster"
proc ModulesHelp {} {
  puts stderr "See: man stage"
}

set prefix [file normalize [file dirname $ModulesCurrentModulefile]/../../..]
prepend-path PATH $prefix/bin
# Without MANPATH, man follows PATH, and setting it would hide all other pages.
if {[info exists env(MANPATH)]} {
  prepend-path MANPATH $prefix/share/man
}
