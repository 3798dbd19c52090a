#compdef passmill
# Asks the completion for Bash, which is installed under the same prefix.
local script=${functions_source[_passmill]:A:h:h:h}/bash-completion/completions/passmill command=
((CURRENT > 2)) && [[ $words[2] != -* ]] && command=$words[2]
local -a choices=(${(f)"$(bash -c '. "$0" && _passmill_choices "$@"' $script \
  "$words[1]" "$words[CURRENT]" "$words[CURRENT - 1]" "$command")"})
compadd -a choices || _files
