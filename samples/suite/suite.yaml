# Builds a program, counts primes in eight slices, and checks their sum.
#
#   skerry run -f samples/suite/suite.yaml --junit report.xml
name: primes
defaults:
  memory: 64M
  timeout: 1m
tasks:
  - name: compile
    memory: 256M
    command: [cc, -O2, ../c/primes.c, -o, "${SKERRY_JOB_DIR}/primes"]

  - name: count
    after: [compile]
    count: 8
    cores: 0.5
    command: ["${SKERRY_JOB_DIR}/primes", 10000000]

  - name: sum
    after: [count]
    command: |
      total=$(cat "$SKERRY_JOB_DIR"/primes.* | awk '{ sum += $1 } END { print sum }')
      echo "$total primes"
      test "$total" = 664579
