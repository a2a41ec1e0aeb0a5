# shellcheck shell=bash
# Installs the frameworks that the tests and benchmarks run. Needs packages.sh.

torch_version=2.13.0
# shellcheck disable=SC2034 # The scripts that source this one use it.
deepspeed=deepspeed==0.20.3
frameworks=(accelerate==1.13.0 peft==0.18.1 transformers==5.17.0)

# Sets $STAGE_FRAMEWORKS_PYTHON.
need_frameworks() {
  local name=frameworks
  need_packages ca-certificates
  if find_conda >/dev/null; then
    need_conda_environment $name python=3.12 "pytorch-cpu==$torch_version" "${frameworks[@]}"
  else
    name="frameworks-venv"
    need_venv $name "torch==$torch_version" "${frameworks[@]}"
  fi
  export STAGE_FRAMEWORKS_PYTHON=${cache_dir:?}/$name/bin/python
}

packages_folder() {
  "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
}

# need_more_frameworks NAME SPEC...: the same with PyPI packages added, in an environment on top of
# the first, so that PyTorch is installed once.
need_more_frameworks() {
  need_frameworks
  local base=$STAGE_FRAMEWORKS_PYTHON folder=$cache_dir/$1
  export STAGE_FRAMEWORKS_PYTHON=$folder/bin/python
  environment_has "$1" "$base" "${@:2}" && return
  "$base" -c 'import sys; sys.exit(sys.version_info < (3, 12))' ||
    die "this needs a conda client, or Python 3.12 or later as /usr/bin/python3"
  echo "Installing ${*:2} in $folder" >&2
  "$base" -m venv --clear "$folder"
  packages_folder "$base" >"$(packages_folder "$folder/bin/python")/frameworks.pth"
  "$folder/bin/pip" install --quiet "${@:2}" >&2
  echo "$base ${*:2}" >"$folder/specs"
}

# Sets $STAGE_TRAINERS_PYTHON, and $STAGE_FRAMEWORKS_PYTHON to the same.
need_trainers() {
  local specs packages
  mapfile -t specs < <(grep '^[^#]' tests/frameworks/trainers.txt)
  need_more_frameworks trainers --no-deps "${specs[@]}"
  export STAGE_TRAINERS_PYTHON=$STAGE_FRAMEWORKS_PYTHON
  # PyPI's torchaudio and torchvision have operators that load only beside a CUDA build of PyTorch.
  # No test calls one, and without these files both can be imported.
  packages=$(packages_folder "$STAGE_TRAINERS_PYTHON")
  rm -f "$packages"/torchaudio/lib/*.so
  : >"$packages/torchvision/_meta_registrations.py"
}
