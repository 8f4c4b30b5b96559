"""Times operations that must be constant or at most linear in the size of the graph.

SURMISE_DATA=... python benches/scale.py

The large graph is ten separate copies of Hetionet, so a query from one node has the same work, and any other ten times.
"""

import statistics
import tempfile
from pathlib import Path

import hetionet
import surmisedb
from harness import get_data_root, get_size_megabytes, measure_median_seconds, measure_seconds, print_table, run_surmise

COPY_COUNT = 10
COMMIT_COUNT = 3000
CREATE_EDGE_STATEMENT = "MATCH (a {id: $source}), (b {id: $target}) CREATE (a)-[:GiG]->(b)"
TWO_HOP_QUERY = "MATCH (:Disease {id: 'Disease::DOID:2841'})-[:DaG]->(:Gene)-[:GiG]-(g:Gene) RETURN count(DISTINCT g)"


def write_copies(graph: hetionet.Hetionet, directory: Path) -> None:
    for copy_index in range(COPY_COUNT):
        prefix = f"{copy_index}/" if copy_index else ""
        nodes = graph.nodes.assign(id=prefix + graph.nodes.id)
        edges = graph.edges.assign(source=prefix + graph.edges.source, target=prefix + graph.edges.target)
        for name, table in [("nodes", nodes), ("edges", edges)]:
            compression = {"method": "gzip", "compresslevel": 1}
            table.to_csv(
                directory / f"{name}.tsv.gz",
                sep="\t",
                index=False,
                header=not copy_index,
                mode="a",
                compression=compression,
            )


def benchmark_growth(temp_directory: Path, graph: hetionet.Hetionet) -> None:
    write_copies(graph, temp_directory)
    paths = [temp_directory / "one.surmise", temp_directory / "ten.surmise"]
    import_runs = [
        run_surmise(hetionet.IMPORT_TEMPLATE.format(directory), path, measure_memory=True)
        for directory, path in zip([hetionet.get_directory(), temp_directory], paths, strict=True)
    ]
    measurements = {
        "Import, s": [run.seconds for run in import_runs],
        "Import's peak memory, MB": [run.peak_megabytes for run in import_runs],
        "Size on disk, MB": [get_size_megabytes(path) for path in paths],
    }
    connections = [surmisedb.connect(path) for path in paths]
    for name, query in hetionet.read_table(get_data_root() / "workload" / "hetionet.tsv").itertuples(index=False):
        measurements[f"{name}, ms"] = [
            1000
            * measure_median_seconds(lambda con=con, query=query: con.execute(query).fetchall(), budget_seconds=0.3)
            for con in connections
        ]
    rows = [
        [name, f"{small:.4g}", f"{large:.4g}", f"{large / small:.1f}x"] for name, (small, large) in measurements.items()
    ]
    print_table(["Work", "Hetionet", f"{COPY_COUNT} copies", "Growth"], rows)


def benchmark_small_commits(temp_directory: Path, graph: hetionet.Hetionet) -> None:
    full = surmisedb.connect(temp_directory / "full.surmise")
    empty = surmisedb.connect(temp_directory / "empty.surmise")
    full.execute(hetionet.IMPORT_TEMPLATE.format(hetionet.get_directory()))
    genes = graph.nodes.id[graph.nodes.kind == "Gene"].sample(COMMIT_COUNT + 1, random_state=0).tolist()
    empty.execute("CREATE (:Gene {id: 'a'}), (:Gene {id: 'b'})")
    durations: dict[str, list[float]] = {"empty": [], "full": [], "after": [], "before": []}
    # Interleaved, so that variation in disk latency affects both databases equally.
    for source, target in zip(genes, genes[1:], strict=False):
        durations["empty"].append(
            measure_seconds(lambda: empty.execute(CREATE_EDGE_STATEMENT, {"source": "a", "target": "b"}))
        )
        full.execute(TWO_HOP_QUERY)
        durations["before"].append(measure_seconds(lambda: full.execute(TWO_HOP_QUERY).fetchall()))
        endpoints = {"source": source, "target": target}
        durations["full"].append(
            measure_seconds(lambda endpoints=endpoints: full.execute(CREATE_EDGE_STATEMENT, endpoints))
        )
        durations["after"].append(measure_seconds(lambda: full.execute(TWO_HOP_QUERY).fetchall()))
    mean_ms = {name: 1000 * statistics.mean(values) for name, values in durations.items()}
    rows = [
        [task, f"{mean_ms[first]:.3f}", f"{mean_ms[second]:.3f}", f"{mean_ms[second] / mean_ms[first]:.2f}x"]
        for task, first, second in [
            ("A one-edge commit: on two nodes, on Hetionet", "empty", "full"),
            ("A two-hop read on Hetionet: before that commit, just after", "before", "after"),
        ]
    ]
    print_table(["Work", "First, mean ms", "Second, mean ms", "Ratio"], rows)


def main() -> None:
    graph = hetionet.Hetionet.read()
    with tempfile.TemporaryDirectory() as temp_directory:
        benchmark_small_commits(Path(temp_directory), graph)
        benchmark_growth(Path(temp_directory), graph)


if __name__ == "__main__":
    main()
