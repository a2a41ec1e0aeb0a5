# Completion of stage for bash.
# shellcheck shell=bash

_stage() {
  local line=${COMP_LINE:0:COMP_POINT} words candidate
  # COMP_WORDS is split at each colon too.
  # shellcheck disable=SC2162 # A backslash must keep its meaning.
  read -a words <<<"${line}."
  words[-1]=${words[-1]%.}
  # Bash replaces only $2, the part after the last colon or equals sign.
  local tail=${2//\\/}
  local kept=$((${#words[-1]} - ${#tail}))
  COMPREPLY=()
  [[ ${words[-1]} != *[\$\'\"]* && ${words[-1]} != \~* ]] || return 0 # These are for bash itself.
  while IFS= read -r candidate; do
    [[ $candidate != *[/:] ]] || compopt -o nospace
    printf -v candidate %q "${candidate:kept}"
    [[ $candidate == "''" ]] || COMPREPLY+=("$candidate")
  done < <("${1/#\~/$HOME}" complete -- "${words[@]}" 2>/dev/null)
}

complete -o default -F _stage stage
