#!/usr/bin/env bash
# Records the paths that `iclbounds demo` audits. Needs the `models` extra.
# The samples for its table come from `python -m benchmarks.theorems DATA_FOLDER --record`,
# and from `python -m benchmarks.network`.
set -euo pipefail
cd "$(dirname "$0")/.."

record() {
  local name=$1
  shift
  iclbounds sample --model HuggingFaceTB/SmolLM2-360M --device cpu --overwrite --max-points 49 \
    -o "src/iclbounds/cli/recorded/$name.json" "$@"
}

# The anchor is a prompt that the model answers well. Eqs. 11 and 12 leave the answer open;
# both are scored on the largest city, the task that Eq. 12 identifies.
anchor=("Japan -> Tokyo" "France -> Paris" "Italy -> Rome")
record eq11 --anchor "${anchor[@]}" --test "Japan -> Tokyo" "France -> Paris" "USA -> New York"
record eq12 --anchor "${anchor[@]}" --test "Australia -> Sydney" "Turkey -> Istanbul" "USA -> New York"

demos=("Japan -> Tokyo" "France -> Paris" "Peru -> Lima" "Egypt -> Cairo")
record new_query --anchor "${demos[@]}" "Italy -> Rome" --test "${demos[@]}" "Italia -> Rome"

# The certified path of the table's first row.
python -m benchmarks.certificates models distilbert/distilgpt2 count-demo --folder src/iclbounds/cli/recorded
mv src/iclbounds/cli/recorded/{count-demo,certified}.json
