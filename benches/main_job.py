"""Times import, open and training against baseline systems, and the main workflow end to end.

SURMISE_DATA=... python benches/main_job.py [import] [train] [script]
"""

import logging
import statistics
import sys
import tempfile
from pathlib import Path

import hetionet
import pandas as pd
from harness import get_data_root, get_size_megabytes, measure_median_seconds, measure_seconds, print_table, run_surmise

LOOKUP_QUERY = "MATCH (g:Gene {id: 'Gene::7157'}) RETURN g.name AS name"
MAIN_JOB = Path(__file__).with_name("main_job.txt")

# PyKEEN's throughput is independent of the batch count, and a full epoch takes minutes.
PYKEEN_BATCHES = 20
PYKEEN_BATCH_SIZE = 1024
IMPORT_RUNS = 3

Rows = list[list[str]]


def format_comparison(
    task: str,
    baseline: str,
    surmise_value: float,
    baseline_value: float,
    unit: str,
    target: str,
    higher_is_better: bool,
) -> list[str]:
    ratio = surmise_value / baseline_value if higher_is_better else baseline_value / surmise_value
    format_spec = ",.0f" if higher_is_better else ".3g"
    return [
        task,
        f"{surmise_value:{format_spec}} {unit}",
        f"{baseline} {baseline_value:{format_spec}} {unit}",
        f"{ratio:.1f}x",
        target,
    ]


def benchmark_import_and_open(temp_directory: Path) -> Rows:
    statements = hetionet.Hetionet.read().prepare_ladybug_import(temp_directory)
    surmise_durations, ladybug_durations = [], []
    for run_index in range(IMPORT_RUNS):
        surmise_path, ladybug_path = temp_directory / f"{run_index}.surmise", temp_directory / f"{run_index}.ladybug"
        surmise_durations.append(run_surmise(hetionet.IMPORT_TEMPLATE.format("hetionet"), surmise_path).seconds)
        ladybug_durations.append(measure_seconds(lambda path=ladybug_path: hetionet.run_in_ladybug(path, statements)))
    assert run_surmise(LOOKUP_QUERY, surmise_path).rows == [{"name": "TP53"}]
    assert hetionet.run_in_ladybug(ladybug_path, [LOOKUP_QUERY]) == [["TP53"]]
    # Surmise's time includes process startup. Ladybug runs in this process, with its library already loaded.
    surmise_open_ms = measure_median_seconds(lambda: run_surmise(LOOKUP_QUERY, surmise_path)) * 1000
    ladybug_open_ms = measure_median_seconds(lambda: hetionet.run_in_ladybug(ladybug_path, [LOOKUP_QUERY])) * 1000
    surmise_seconds, ladybug_seconds = statistics.median(surmise_durations), statistics.median(ladybug_durations)
    return [
        format_comparison(
            "Import Hetionet, durably", "Ladybug", surmise_seconds, ladybug_seconds, "s", "1x", higher_is_better=False
        ),
        format_comparison(
            "Its size on disk",
            "Ladybug",
            get_size_megabytes(surmise_path),
            get_size_megabytes(ladybug_path),
            "MB",
            "1x",
            higher_is_better=False,
        ),
        format_comparison(
            "Open it and look up one node",
            "Ladybug",
            surmise_open_ms,
            ladybug_open_ms,
            "ms",
            "2x",
            higher_is_better=False,
        ),
    ]


def measure_pykeen_throughput(edges: pd.DataFrame) -> float:
    import torch
    from pykeen.models import DistMult
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import TriplesFactory

    logging.getLogger("pykeen").setLevel(logging.ERROR)
    all_triples = TriplesFactory.from_labeled_triples(edges[["source", "type", "target"]].to_numpy())
    sample_indexes = torch.randperm(all_triples.num_triples)[: PYKEEN_BATCHES * PYKEEN_BATCH_SIZE]
    sample = all_triples.clone_and_exchange_triples(all_triples.mapped_triples[sample_indexes])
    model = DistMult(
        triples_factory=all_triples, embedding_dim=300, loss="bcewithlogits", regularizer=None, random_seed=0
    )
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=sample,
        optimizer=torch.optim.Adam(model.parameters()),
        negative_sampler_kwargs={"num_negs_per_pos": 100, "corruption_scheme": ["tail"]},
        automatic_memory_optimization=False,
    )
    elapsed = measure_seconds(
        lambda: loop.train(triples_factory=sample, num_epochs=1, batch_size=PYKEEN_BATCH_SIZE, use_tqdm=False)
    )
    return sample.num_triples / elapsed


def benchmark_training(_temp_directory: Path) -> Rows:
    files = ["disease-gene-large/edges.tsv.gz", "disease-gene-large/train.tsv.gz"]
    edges = pd.concat(hetionet.read_table(get_data_root() / "data" / file) for file in files)
    import_script = "IMPORT NODES FROM 'disease-gene-large/nodes.tsv';" + "".join(
        f"IMPORT EDGES FROM '{file}';" for file in files
    )
    epochs = 20
    # The whole process is timed, with its import and calibration, and only the file's edges count.
    run = run_surmise(f"{import_script} TRAIN MODEL m OPTIONS {{method: 'distmult', epochs: {epochs}}}")
    surmise_rate, pykeen_rate = len(edges) * epochs / run.seconds, measure_pykeen_throughput(edges)
    return [
        format_comparison(
            "Train DistMult on disease-gene-large",
            "PyKEEN",
            surmise_rate,
            pykeen_rate,
            "edges/s",
            "150x",
            higher_is_better=True,
        )
    ]


def benchmark_workflow(temp_directory: Path) -> Rows:
    rows = []
    for engine in ["redb", "sled"]:
        run = run_surmise(
            MAIN_JOB.read_text(), temp_directory / f"main.{engine}", "--engine", engine, measure_memory=True
        )
        measurement = f"{run.seconds:.0f} s, {run.peak_megabytes:.0f} MB"
        rows.append([f"The main job, on {engine}", measurement, "none", "", "300 s, 2,000 MB"])
    return rows


def main() -> None:
    benchmarks = {"import": benchmark_import_and_open, "train": benchmark_training, "script": benchmark_workflow}
    with tempfile.TemporaryDirectory() as temp_directory:
        rows = [row for name in sys.argv[1:] or benchmarks for row in benchmarks[name](Path(temp_directory))]
    print_table(["Work", "Surmise", "Peer", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
