#!/usr/bin/env bash
# Runs what is open on CUDA, and downloads nothing. It needs a CUDA build of torch, pytest, peft
# and the `models` extra's packages. ICLBOUNDS_TEST_DEVICE=cpu rehearses it without a GPU.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=src${PYTHONPATH:+:$PYTHONPATH}
export ICLBOUNDS_TEST_DEVICE=${ICLBOUNDS_TEST_DEVICE:-cuda}

all=(agreement certificates zoo-float32 zoo-bfloat16 split speed study noise)

usage() {
  cat << 'END'
usage: scripts/gpu.sh [PART...] [--layers N] [--width N] [--n-prompts N]

With no part, all run. The options size the model and the study of the last three.
  agreement     paths, a sweep, a study and the instruction cube, against the CPU
  certificates  certified slopes: kinks, half precision, a split model and offloaded weights
  zoo-float32   every architecture, against plain passes
  zoo-bfloat16  the same in bfloat16
  split         every architecture over two GPUs, and offloaded weights
  speed         a Llama-shaped model, against a plain pass for each prompt
  study         where a study's time goes on that model
  noise         that model's errors in float32, TF32 and bfloat16
END
}

run_part() {
  local part=$1
  shift
  case $part in
    agreement) python -m pytest -q tests/adapters/test_gpu.py -k "not certificate" ;;
    certificates) python -m pytest -q tests/adapters/test_{gpu,split}.py -k certificate ;;
    zoo-*) python -m pytest -q tests/adapters/test_zoo.py -k "${part#zoo-}" ;;
    split) python -m pytest -q tests/adapters/test_split.py -k "not certificate" ;;
    *) python -m benchmarks.gpu --part "$part" --device "$ICLBOUNDS_TEST_DEVICE" "$@" ;;
  esac
}

refuse() {
  { echo "gpu.sh: $1"; usage; } >&2
  exit 2
}

parts=() options=()
while [ $# -gt 0 ]; do
  case $1 in
    -h | --help) usage; exit ;;
    --layers=* | --width=* | --n-prompts=*) options+=("$1") ;;
    --layers | --width | --n-prompts)
      [ $# -gt 1 ] || refuse "$1 needs a number"
      options+=("$1" "$2")
      shift
      ;;
    *)
      [[ $1 != *" "* && " ${all[*]} " == *" $1 "* ]] || refuse "there is no part or option '$1'"
      parts+=("$1")
      ;;
  esac
  shift
done
[ ${#parts[@]} -gt 0 ] || parts=("${all[@]}")

if [ "$ICLBOUNDS_TEST_DEVICE" = cuda ]; then
  python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no CUDA device here")'
fi

# Every part runs even after a failure, so that one visit shows all faults.
failed=()
for part in "${parts[@]}"; do
  echo "== $part on $ICLBOUNDS_TEST_DEVICE"
  run_part "$part" ${options[@]+"${options[@]}"} || failed+=("$part")
done
if [ ${#failed[@]} -gt 0 ]; then
  echo "gpu.sh: failed: ${failed[*]}" >&2
  exit 1
fi
