#compdef stage
# Completion of stage for zsh.

local -a found
if [[ $PREFIX != [\$~]* ]]; then
  found=(${(f)"$(${(Q)words[1]} complete -- "${(@Q)words[1,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})
fi
if (($#found == 0)); then
  _files
  return
fi
compadd -S '' -- ${(M)found:#*[/:]}
compadd -- ${found:#*[/:]}
