# shellcheck shell=bash
# Installs what the scripts need. Each function does nothing if all is there already.

cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/stage-tests

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# need_packages NAME...: Debian or Ubuntu packages. Other systems must bring their own.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "${0##*/}: no apt-get here; assuming that you have the likes of: $*" >&2
    return
  fi
  local name missing=() as_root=()
  for name; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$name" 2>/dev/null |
      grep -qx installed || missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get -qq update >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install --no-install-recommends "${missing[@]}" >&2
}

# Prints the user's conda client; fails if there is none.
find_conda() {
  type -P micromamba || type -P mamba || type -P conda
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
    "${@:2}" >&2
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
