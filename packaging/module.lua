-- The module of stage for Lmod. It finds the program from its own place.
whatis("Moves models and checkpoints between the storage tiers of a cluster")
help("See: man stage")

local prefix = myFileName():match("^(.*)/share/modulefiles/stage/[^/]*$")
prepend_path("PATH", pathJoin(prefix, "bin"))
-- Without MANPATH, man follows PATH, and setting it would hide all other pages.
if os.getenv("MANPATH") then
  prepend_path("MANPATH", pathJoin(prefix, "share/man"))
end
