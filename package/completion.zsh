#compdef skerry
# The build appends a function for each command, from its options, and then a call of the first.

# __skerry_part FUNCTION: goes on with the part of that command which the line names.
__skerry_part() {
  local part=$1_$words[1] curcontext=${curcontext%:*}-$words[1]:
  (( $+functions[$part] )) && $part
}

