# shellcheck shell=bash
# Installs what the scripts need. Each function does nothing if all is there already.

cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/stage-tests

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

missing_packages() {
  local name
  for name; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$name" 2>/dev/null |
      grep -qx installed || echo "$name"
  done
}

# Asks for no password, which on a cluster would be in vain.
may_be_root() {
  ((EUID == 0)) && return
  command -v sudo >/dev/null || return
  [[ " $(id -nG 2>/dev/null) " =~ \ (sudo|admin|wheel)\  ]] || sudo -n -l apt-get &>/dev/null
}

can_get_packages() {
  command -v apt-get >/dev/null && { [[ -z $(missing_packages "$@") ]] || may_be_root; }
}

# need_packages NAME...: Debian or Ubuntu packages. Other systems must bring their own.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "${0##*/}: no apt-get here; assuming that you have the likes of: $*" >&2
    return
  fi
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  may_be_root || die "as root, run: apt-get install ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get -qq update >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install --no-install-recommends "${missing[@]}" >&2
}

# unpack_packages FOLDER ARCHITECTURE NAME...: Debian packages, unpacked in $cache_dir/FOLDER and
# not installed. That needs no root, starts no service, and leaves the machine's apt as it is.
unpack_packages() {
  environment_has "$@" && return
  local folder=$cache_dir/$1 package
  echo "Unpacking ${*:3} in $folder" >&2
  rm -rf "$folder"
  mkdir -p "$folder/apt/partial"
  local apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2"
    -o "Dir::State::lists=$folder/apt" -o "Dir::Cache=$folder/apt" -o Dir::State::status=/dev/null
    -o "APT::Sandbox::User=$(id -un)")
  (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download "${@:3}") >&2
  for package in "$folder"/apt/*.deb; do dpkg-deb --extract "$package" "$folder"; done
  rm -rf "$folder/apt"
  echo "${*:2}" >"$folder/specs"
}

build_packages=(ccache cmake g++ ninja-build pkg-config
  libboost-context-dev libboost-filesystem-dev libcli11-dev libfmt-dev libhwy-dev libspdlog-dev
  libssl-dev liburing-dev libxxhash-dev libyaml-cpp-dev libzstd-dev nlohmann-json3-dev rapidjson-dev)

need_build_packages() { need_packages "${build_packages[@]}"; }

need_test_libraries() { need_packages libfuse3-dev libgmock-dev libgtest-dev; }

# What the tests that need no root run.
need_test_tools() {
  need_packages acl libseccomp2 python3-pytest python3-pytest-xdist python3-xxhash strace xxhash zstd
  need_packages lmod man-db procps python3-venv zsh
}

# What the tests marked `system` run, but for the frameworks.
need_system_test_tools() {
  ((EUID == 0)) || die "--system needs root"
  need_packages cron fuse3 iproute2 mount mpich munge slurm-client slurmctld slurmd util-linux xfsprogs
  need_packages e2fsprogs libfaketime openssh-client openssh-server procps rclone rsync systemd
  need_conda_environment rclone rclone  # Debian's is too old to serve S3.
  export STAGE_S3_RCLONE=$cache_dir/rclone/bin/rclone
  need_conda_environment slurm slurm=22.05 # For scrontab, which Debian leaves out.
  export STAGE_SCRONTAB=$cache_dir/slurm/bin/scrontab
  need_conda_environment modules environment-modules # Debian's cannot stand beside Lmod.
  export STAGE_MODULES=$cache_dir/modules
  [[ -c /dev/fuse ]] || die "--system needs /dev/fuse"
  [[ -c /dev/loop-control ]] || die "--system needs loop devices"
}

# Prints the user's conda client; fails if there is none.
find_conda() {
  # An installer often leaves only a shell function and one of these variables.
  local name
  for name in micromamba mamba conda "${MAMBA_EXE-}" "${CONDA_EXE-}"; do
    type -P "$name" && return
  done
}

# environment_has NAME SPEC...: whether the environment was last brought up to these very SPECs.
environment_has() {
  [[ -f $cache_dir/$1/specs && $(<"$cache_dir/$1/specs") == "${*:2}" ]]
}

# need_conda_environment NAME SPEC...: conda-forge packages in $cache_dir/NAME.
need_conda_environment() {
  environment_has "$@" && return
  local folder=$cache_dir/$1 conda action=create
  conda=$(find_conda) || die "this needs micromamba, mamba or conda on PATH"
  [[ -d $folder/conda-meta ]] && action=install
  echo "Installing ${*:2} in $folder" >&2
  "$conda" "$action" --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
    "${@:2}" >&2 || die "$conda could not install those packages from conda-forge"
  echo "${*:2}" >"$folder/specs"
}

# need_venv NAME SPEC...: PyPI packages in $cache_dir/NAME.
need_venv() {
  environment_has "$@" && return
  local folder=$cache_dir/$1
  need_packages ca-certificates python3-venv
  echo "Installing ${*:2} in $folder" >&2
  /usr/bin/python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet "${@:2}" >&2
  echo "${*:2}" >"$folder/specs"
}
