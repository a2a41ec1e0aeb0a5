# shellcheck shell=bash
# Prepares the tests for a user or a machine that cannot read this checkout. Needs $root.

# The C++ tests of what `stage` relies on in a file system.
# shellcheck disable=SC2034 # For the caller.
contract_tests='*EngineContract.*:Files.*:Trees.*:DirectIo.*:Pipelines.*'

# Sets $STAGE_PROGRAM and $STAGE_TESTS to a fresh build, unless the first is set.
find_programs() {
  if [[ -z ${STAGE_PROGRAM-} ]]; then
    "${root:?}/scripts/build" --tests
    STAGE_PROGRAM=$root/build/stage STAGE_TESTS=$root/build/tests/stage_tests
  fi
  STAGE_PROGRAM=$(type -P "$STAGE_PROGRAM" || echo "$STAGE_PROGRAM")
  [[ -f $STAGE_PROGRAM && -x $STAGE_PROGRAM ]] || die "\$STAGE_PROGRAM is no program: $STAGE_PROGRAM"
}

# copy_tests FOLDER: copies the tests, what they read and the programs, and points the variables there.
copy_tests() {
  cp -r "$root"/{docs,examples,pyproject.toml,python,scripts,tests} "$1"
  cp "$STAGE_PROGRAM" "$1/stage"
  export STAGE_PROGRAM=$1/stage
  if [[ -n ${STAGE_TESTS-} ]]; then
    cp "$STAGE_TESTS" "$1/stage_tests"
    STAGE_TESTS=$1/stage_tests
  fi
  chmod -R a+rX "$1"
}
