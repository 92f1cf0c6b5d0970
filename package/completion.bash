# Completion of skerry for bash. The build appends a function for each command, from its options.
# shellcheck shell=bash

# Bash cuts words at = and :, which skerry does not.
__skerry_words() {
  local piece line=$COMP_LINE
  for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ ${#words[@]} == 0 || $line == [[:space:]]* ]]; then
      words+=("$piece")
    else
      words[-1]+=$piece
    fi
    line=${line#*"$piece"}
  done
}

# __skerry_offer TYPED WORD...
__skerry_offer() {
  local word
  for word in "${@:2}"; do
    [[ $word == "$1"* ]] && COMPREPLY+=("$word")
  done
}

# __skerry_value TYPED KIND:NAME
__skerry_value() {
  local choices
  case $2 in
    file:*) compopt -o default ;;
    folder:*) compopt -o dirnames ;;
    choice:*)
      IFS='|' read -ra choices <<<"${2#*:}"
      __skerry_offer "$1" "${choices[@]}" ;;
  esac
}

__skerry() {
  local word words=() parts=() runs=0 ended=0 topic=_skerry awaited=none:
  local -A takes
  COMPREPLY=()
  __skerry_words
  "$topic"
  for word in "${words[@]:1:${#words[@]}-2}"; do
    if [[ $awaited != none:* ]]; then
      awaited=none:
    elif [[ $word == -* ]] && ((!ended)); then
      [[ $word == -- ]] && ended=1
      awaited=${takes[$word]-none:}
    elif ((runs)); then
      compopt -o default
      return
    elif ((${#parts[@]})); then
      topic+=_$word
      declare -F "$topic" >/dev/null || return
      "$topic"
    fi
  done
  word=${words[-1]}
  if [[ $awaited != none:* ]]; then
    __skerry_value "$2" "$awaited"
  elif [[ $word == --*=* ]] && ((!ended)); then
    __skerry_value "$2" "${takes[${word%%=*}]-}"
  elif [[ $word == -* ]] && ((!ended)); then
    __skerry_offer "$2" "${!takes[@]}"
  elif ((runs)); then
    compopt -o filenames
    mapfile -t COMPREPLY < <(compgen -c -- "$2")
  else
    __skerry_offer "$2" "${parts[@]}"
  fi
}

complete -F __skerry skerry

