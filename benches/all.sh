#!/bin/sh
# Prints every table of docs/performance.md, in about an hour on two cores. That page says what it needs.
set -eu
cd "$(dirname "$0")/.."
data_directory="$SURMISE_DATA/data"
export SURMISE="$PWD/target/release/surmise"
set -x

python benches/wide
python benches/wide --size 10 'Group by node' 'Return whole nodes' 'Sort nodes' COMPACT
python benches/main_job.py
python benches/queries.py
python benches/scale.py
python benches/frames.py
python benches/import_speed.py
python benches/search.py
python benches/predict_quality.py
python benches/predict_scenarios.py
python benches/predict_speed.py
python benches/predict_scale.py
python benches/extract.py rules encoder scale
examples/compare_methods.sh "$data_directory/disease-gene-small"
python examples/extract/corpora.py "$data_directory"
python examples/extract/nicholson.py "$data_directory" accuracy edges reuse encoder
