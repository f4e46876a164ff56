#!/usr/bin/env bash
# Measure the README's rows for a CPU, and rewrite its table: benchmarks/run.sh NAME
# NAME is the machine's. The run replaces the rows of that name, and leaves the others.
set -euo pipefail
cd "$(dirname "$0")/.."
machine=${1:?give a name for this machine, such as zen5}
data=${DATA:-../shared/data}
work=build/benchmarks
faces=$data/utkface/utk
references=(--references "$data/official/references.csv" --images "$data/utkface")
precisions=(--precision fp32 --precision fp16 --precision int8)
PATH=$PWD/.venv/bin:$PATH

measure() {
    local name=$1 bundle=$2
    shift 2
    mwr bench "$bundle" "$faces" --device cpu --format json "$@" >"$work/result"
    mv "$work/result" "benchmarks/cpu-$name-$machine.json"
}

if [[ ! -d $work/six.mwr ]]; then
    python "$data/official/make_checkpoints.py" "$work/ckpt"
    mwr export "$work/ckpt/global.pth" --local "$work/ckpt/local.pth" "${references[@]}" \
        "${precisions[@]}" --out "$work/six.mwr"
fi

measure six "$work/six.mwr" --baselines --batch 1 --seconds 16 --no-start-up
measure ages ages --baselines --batch 1 --seconds 4 --no-start-up --no-compile
measure xl ages-xl --batch 1 --seconds 2 --precision int8 --no-start-up --no-compile
measure large ages-large --baselines --batch 1 --seconds 2 --precision int8 --no-start-up --no-compile
python -m benchmarks.table
