#!/bin/sh
# The DOUBLER paper's comparison: every method on one disease-gene set, by 10-fold cross-validation.
#
#     examples/compare_methods.sh DATA_DIRECTORY [METHOD ...]
#
# DATA_DIRECTORY holds nodes.tsv, edges.tsv.gz, documents.tsv.gz, and the associations in train.tsv, valid.tsv and
# test.tsv. The three splits are merged and split again. SURMISE is the path of the binary, if it is not on PATH.
set -eu
data_directory=$1
shift
[ $# -gt 0 ] || set -- degree neighborhood diamond random_walk node2vec distmult doubler ranker
temp_directory=$(mktemp -d)
trap 'rm -r "$temp_directory"' EXIT
run_script() {
    "${SURMISE:-surmise}" "$temp_directory/db" --format tsv --param "data_directory=$data_directory" -c "$1"
}

run_script "IMPORT NODES FROM \$data_directory + '/nodes.tsv';
     IMPORT EDGES FROM \$data_directory + '/edges.tsv.gz';
     IMPORT EDGES FROM \$data_directory + '/t*.tsv';
     IMPORT EDGES FROM \$data_directory + '/valid.tsv';
     IMPORT DOCUMENTS FROM \$data_directory + '/documents.tsv.gz'" > /dev/null

# Prints the header only for the first method, and omits the degree baseline row at the end of each table.
line_range=1,2p
for method; do
    run_script "TRAIN MODEL $method FOR (:Disease)-[:associated_with]->(:Gene) OPTIONS {method: '$method'}" > /dev/null
    run_script "EVALUATE MODEL $method OPTIONS {folds: 10}" | sed -n "$line_range" | cut -f 1,5-8
    line_range=2p
done
