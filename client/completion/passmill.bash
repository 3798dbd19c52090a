# shellcheck shell=bash
# Commands and flags come from --help, and targets and passes from the daemon.

_passmill_choices() {
  local program=$1 word=$2 previous=$3 command=$4
  case $previous in
    -t | --target) "$program" targets 2>/dev/null | awk 'NR > 1 { print $1 }' ;;
    passes | --passes | --print-after | --backend-option)
      "$program" passes 2>/dev/null | awk '/^  / { print $1 }'
      ;;
    --emit | --fp-contract | --priority | --code-object-version)
      "$program" compile --help | grep -oP -- "^ *$previous \S*\{\K[^}]*" | tr , '\n'
      ;;
    *)
      if [[ $word == -* ]]; then
        "$program" ${command:+"$command"} --help | grep -oP '^  (-\w,)?\K--[\w-]+'
      elif [[ -z $command || $previous == cache ]]; then
        "$program" ${command:+"$command"} --help | sed -n '/^Subcommands/,$s/^  \(\w\+\) .*/\1/p'
      elif [[ $previous == cc ]]; then
        compgen -c -- "$word"
      fi
      ;;
  esac
}

_passmill() {
  local word=${COMP_WORDS[COMP_CWORD]} command='' choice
  if ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} != -* ]]; then command=${COMP_WORDS[1]}; fi
  COMPREPLY=()
  while read -r choice; do
    [[ $choice != "$word"* ]] || COMPREPLY+=("$choice")
  done < <(_passmill_choices "${COMP_WORDS[0]}" "$word" "${COMP_WORDS[COMP_CWORD - 1]}" "$command")
}

complete -o default -F _passmill passmill
