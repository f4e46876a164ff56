#!/usr/bin/env bash
# Measure the README's rows for one device, and rewrite its table: benchmarks/run.sh cpu NAME
# NAME is the machine's. The run replaces the rows of that name, and leaves the others.
# With host in place of the device, it measures the GPU path's host code, which needs no GPU.
set -euo pipefail
cd "$(dirname "$0")/.."
device=${1:?give cpu or host}
machine=${2:?give a name for this machine, such as xeon}
data=${DATA:-../shared/data}
work=build/benchmarks
faces=$data/utkface/utk
references=(--references "$data/official/references.csv" --images "$data/utkface")
precisions=(--precision fp32 --precision fp16 --precision int8)
PATH=$PWD/.venv/bin:$PATH

measure() {
    local name=$1 bundle=$2
    shift 2
    mwr bench "$bundle" "$faces" --device "$device" --baselines --format json "$@" >"$work/result"
    mv "$work/result" "benchmarks/$device-$name-$machine.json"
}

if [[ ! -d $work/six.mwr ]]; then
    python "$data/official/make_checkpoints.py" "$work/ckpt"
    mwr export "$work/ckpt/global.pth" --local "$work/ckpt/local.pth" "${references[@]}" \
        "${precisions[@]}" --out "$work/six.mwr"
fi

if [[ $device == cpu ]]; then
    measure six "$work/six.mwr" --batch 1 --seconds 16 --no-start-up
    measure starter models/utkface-mobilenet.mwr --batch 1,8 --seconds 10
else
    # The host's time does not depend on what a model has learned, so one short epoch will do.
    if [[ ! -d $work/brief.mwr ]]; then
        mwr train "$data/official/references.csv" --images "$data/utkface" --backbone vgg16_bn \
            --weights random --size 224 --epochs 1 --out "$work/brief"
        mwr export "$work/brief" --out "$work/brief.mwr"
    fi
    python -m benchmarks.host "$work/six.mwr" "$work/brief.mwr" "$faces" >"$work/result"
    mv "$work/result" "benchmarks/host-$machine.json"
fi
python -m benchmarks.table
