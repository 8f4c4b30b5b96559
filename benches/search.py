"""Vector search beside Grafeo, Ladybug and hnswlib, and the first full-text search of a new process.

The vectors are MiniLM's embeddings of the sentences of the PubMed abstracts. Every engine is called from Python, one
query at a time, with the smallest `ef` whose recall at 10 reaches the target.
"""

import argparse
import gzip
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow
from harness import get_data_root, print_table, run_surmise

MODEL = "Xenova/all-MiniLM-L6-v2"
ABSTRACTS = "pubmed/abstracts.pubtator.gz"
DIMENSIONS = 384
NEIGHBOUR_COUNT = 10
QUERY_COUNT = 500
TARGET_RECALL = 0.95
BEAM_WIDTHS = [16, 24, 32, 48, 64, 96, 128, 192, 256, 512]
DEFAULT_BEAM_WIDTH = 64
EMBEDDING_BATCH_SIZE = 32
TEXT_QUERIES = ["asthma airway inflammation", "breast cancer BRCA1 mutation", '"insulin resistance" in the liver']

# Takes a vector and `ef`, and returns row numbers.
Search = Callable[[list[float], int], Sequence[int]]
# Takes the vectors and a directory, loads the vectors, and returns the function that builds the index.
Loader = Callable[[np.ndarray, Path], Callable[[], Search]]


def embed_sentences(count: int, max_tokens: int) -> np.ndarray:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    with gzip.open(get_data_root() / "data" / ABSTRACTS, "rt") as file:
        texts = re.findall(r"^\d+\|[ta]\|(.+)$", file.read(), re.MULTILINE)
    sentences = sorted({sentence for text in texts for sentence in re.split(r"(?<=\.) (?=[A-Z])", text)})
    sample = [sentences[index] for index in np.random.default_rng(0).permutation(len(sentences))[:count]]
    if len(sample) < count:
        sys.exit(f"The abstracts have only {len(sample)} sentences.")
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(max_tokens)
    vectors, order = np.empty((count, DIMENSIONS), np.float32), np.argsort([len(sentence) for sentence in sample])
    for rows in np.array_split(order, count // EMBEDDING_BATCH_SIZE):
        batch = tokenizer.encode_batch([sample[row] for row in rows])
        ids, mask = np.array([text.ids for text in batch]), np.array([text.attention_mask for text in batch])
        [states] = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
        vectors[rows] = (states * mask[:, :, None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build_table(vectors: np.ndarray) -> pyarrow.Table:
    lists = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS)
    return pyarrow.table({"id": np.arange(len(vectors)), "v": lists})


def load_surmise(vectors: np.ndarray, directory: Path) -> Callable[[], Search]:
    import surmisedb

    con = surmisedb.connect(directory / "surmise")
    con.execute("IMPORT NODES (:N) FROM $table", {"table": build_table(vectors)})
    query = f"CALL db.index.vector.queryNodes('near', {NEIGHBOUR_COUNT}, $v, {{ef: $ef}}) YIELD node RETURN id(node)"

    def build_index() -> Search:
        con.execute("CREATE VECTOR INDEX near FOR (n:N) ON n.v")
        return lambda vector, ef: [row for (row,) in con.execute(query, {"v": vector, "ef": ef})]

    return build_index


def load_grafeo(vectors: np.ndarray, _: Path) -> Callable[[], Search]:
    import grafeo

    db = grafeo.GrafeoDB()
    rows = {node: row for row, node in enumerate(db.batch_create_nodes("N", "v", vectors.tolist()))}

    def build_index() -> Search:
        db.create_vector_index("N", "v", metric="cosine")
        return lambda vector, ef: [rows[node] for node, _ in db.vector_search("N", "v", vector, NEIGHBOUR_COUNT, ef)]

    return build_index


def load_ladybug(vectors: np.ndarray, directory: Path) -> Callable[[], Search]:
    """Needs its extension, from `INSTALL vector`."""
    import ladybug

    con = ladybug.Connection(ladybug.Database(directory / "ladybug"))
    con.execute(f"LOAD vector; CREATE NODE TABLE N(id INT64 PRIMARY KEY, v FLOAT[{DIMENSIONS}])")
    con.execute("COPY N FROM $table", {"table": build_table(vectors)})
    query = f"CALL QUERY_VECTOR_INDEX('N', 'near', $v, {NEIGHBOUR_COUNT}, efs := {{}}) RETURN node.id"

    def build_index() -> Search:
        con.execute("CALL CREATE_VECTOR_INDEX('N', 'near', 'v', metric := 'cosine')")
        return lambda vector, ef: [row for [row] in con.execute(query.format(ef), {"v": vector})]

    return build_index


def load_hnswlib(vectors: np.ndarray, _: Path) -> Callable[[], Search]:
    import hnswlib

    index = hnswlib.Index("cosine", DIMENSIONS)
    index.init_index(len(vectors))

    def search(vector: list[float], ef: int) -> Sequence[int]:
        index.set_ef(ef)
        return index.knn_query(vector, NEIGHBOUR_COUNT, num_threads=1)[0][0].tolist()

    def build_index() -> Search:
        index.add_items(vectors)
        return search

    return build_index


ENGINES: dict[str, Loader] = {
    "surmise": load_surmise,
    "grafeo": load_grafeo,
    "ladybug": load_ladybug,
    "hnswlib": load_hnswlib,
}


def benchmark_engine(name: str, vectors: np.ndarray, queries: np.ndarray, directory: Path) -> list[str]:
    expected = [set(np.argpartition(-scores, NEIGHBOUR_COUNT)[:NEIGHBOUR_COUNT]) for scores in queries @ vectors.T]
    try:
        build_index = ENGINES[name](vectors, directory)
    except RuntimeError as error:
        return [name, f"failed: {str(error).splitlines()[0]}"]
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    search = build_index()
    build_times = f"{time.perf_counter() - start_time:.1f} ({time.process_time() - start_cpu_time:.1f})"

    def run_queries(ef: int) -> tuple[float, float]:
        """Returns the recall, and the median latency in milliseconds."""
        match_count, durations = 0, []
        for vector, neighbours in zip(queries.tolist(), expected, strict=True):
            start_time = time.perf_counter()
            rows = search(vector, ef)
            durations.append(time.perf_counter() - start_time)
            match_count += len(neighbours.intersection(rows))
        return match_count / (NEIGHBOUR_COUNT * len(queries)), 1000 * statistics.median(durations)

    default_recall, _ = run_queries(DEFAULT_BEAM_WIDTH)
    ef = next((ef for ef in BEAM_WIDTHS if run_queries(ef)[0] >= TARGET_RECALL), BEAM_WIDTHS[-1])
    recall, milliseconds = run_queries(ef)
    return [name, build_times, str(ef), f"{recall:.3f}", f"{milliseconds:.3f}", f"{default_recall:.3f}"]


FIRST_SEARCH_SCRIPT = """
import surmisedb, sys, time
con = surmisedb.connect(sys.argv[1], read_only=True)
start_time, start_cpu_time = time.perf_counter(), time.process_time()
assert len(con.execute("CALL search_articles($words)", {"words": sys.argv[2]}).fetchall()) == 10
print(f"{1000 * (time.perf_counter() - start_time):.1f} ({1000 * (time.process_time() - start_cpu_time):.1f})")
"""


def benchmark_first_search(directory: Path) -> None:
    database = directory / "articles"
    run_surmise(f"IMPORT ARTICLES FROM '{ABSTRACTS}'", database)
    rows = []
    for words in TEXT_QUERIES:
        command = [sys.executable, "-c", FIRST_SEARCH_SCRIPT, database, words]
        outputs = [subprocess.check_output(command, text=True).strip() for _ in range(5)]
        rows.append([words, sorted(outputs, key=lambda output: float(output.split()[0]))[len(outputs) // 2]])
    print_table(["First search_articles of a process", "Median, ms (CPU)"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="the number of indexed vectors")
    parser.add_argument("--max-tokens", type=int, default=128, help="longer sentences are cut")
    parser.add_argument("--cache", type=Path, help="a .npy file that keeps the embeddings between runs")
    parser.add_argument("--engines", nargs="*", default=list(ENGINES), choices=list(ENGINES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        benchmark_first_search(Path(temp_directory))
        cache = arguments.cache or Path(temp_directory) / "vectors.npy"
        if not cache.exists():
            np.save(cache, embed_sentences(arguments.count + QUERY_COUNT, arguments.max_tokens))
        queries, vectors = np.split(np.load(cache)[: arguments.count + QUERY_COUNT], [QUERY_COUNT])
        rows = [benchmark_engine(name, vectors, queries, Path(temp_directory)) for name in arguments.engines]
    header = [f"{len(vectors):,} vectors", "Build, s (CPU)", "ef", "Recall", "Query, ms", "Recall at ef 64"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
