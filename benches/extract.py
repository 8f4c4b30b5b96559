"""Extraction speed: rules and the label model vs. Snorkel, the encoder vs. ONNX Runtime, and the paper's scale.

    SURMISE_DATA=... python benches/extract.py [rules] [encoder] [scale]

Candidates are made distinct by ending real sentences with a number.
"""

import csv
import gzip
import re
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from harness import get_data_root, get_size_megabytes, measure_seconds, print_table, run_surmise

ENCODER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IMPORT_GRAPH = """IMPORT NODES FROM 'hetionet/nodes.tsv.gz'; IMPORT EDGES FROM 'hetionet/edges.tsv.gz';
    IMPORT ALIASES FROM 'hetionet/aliases.tsv';"""
CREATE_EXTRACTOR = "CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene)"
ONNX_BATCH_SIZE = 16

POSITIVE_PATTERNS = (
    "associat|link correlat|relat caus|induc mutation|variant overexpress|upregulat marker|predict risk|susceptib \
target|therap role|involv progress|develop elevat|increas reduc|decreas promot|enhanc suppress|inhibit prognos|surviv"
)
NEGATIVE_PATTERNS = (
    "not|no investigat|examin measur|assay whether|aim whereas|while unknown|unclear method|design cell|line \
compar|versus treat|receiv antibod|stain mice|rat analy|evaluat determin|assess however|although"
)


class Rule(NamedTuple):
    vote: bool
    field: str
    pattern: str


class Segments(NamedTuple):
    """The text before, between and after a candidate's two mentions."""

    before: str
    between: str
    after: str


RULES = [
    Rule(vote, "between" if index % 2 else "text", rf"\b({words})")
    for vote, group in ((True, POSITIVE_PATTERNS), (False, NEGATIVE_PATTERNS))
    for index, words in enumerate(group.split())
]

Row = dict[str, str]


def generate_candidates(count: int, first_id: int = 0) -> Iterator[Row]:
    with gzip.open(get_data_root() / "data/nicholson2022/DaG.unlabelled.tsv.gz", "rt", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for index, row in enumerate(islice(cycle(rows), count), first_id):
        yield row | {"candidate_id": str(index), "text": f"{row['text']} {index}"}


def write_candidates(path: Path, count: int, first_id: int = 0) -> Path:
    with path.open("w", encoding="utf-8") as file:
        print(*next(generate_candidates(1)), sep="\t", file=file)
        file.writelines("\t".join(row.values()) + "\n" for row in generate_candidates(count, first_id))
    return path


def split_at_mentions(row: Row) -> Segments:
    (first_start, first_end), (second_start, second_end) = sorted(
        (int(row[f"{role}_start"]), int(row[f"{role}_end"])) for role in ("source", "target")
    )
    return Segments(row["text"][:first_start], row["text"][first_end:second_start], row["text"][second_end:])


def measure_snorkel_throughput(count: int) -> float:
    import pandas
    from snorkel.labeling import LabelingFunction, PandasLFApplier
    from snorkel.labeling.model import LabelModel

    def create_labeling_function(index: int, vote: bool, field: str, pattern: str) -> Any:
        search = re.compile(pattern, re.IGNORECASE).search
        return LabelingFunction(f"r{index}", lambda row: int(vote) if search(row[field]) else -1)

    table = pandas.DataFrame(
        {"text": row["text"], "between": split_at_mentions(row).between} for row in generate_candidates(count)
    )
    applier = PandasLFApplier([create_labeling_function(index, *rule) for index, rule in enumerate(RULES)])

    def apply_and_fit() -> None:
        votes, model = applier.apply(table, progress_bar=False), LabelModel(verbose=False)
        model.fit(votes, progress_bar=False)
        model.predict_proba(votes)

    return count / measure_seconds(apply_and_fit)


def benchmark_rules(temp_directory: Path) -> list[list[str]]:
    count, database = 400_000, temp_directory / "rules.surmise"
    candidates_path = write_candidates(temp_directory / "candidates.tsv", count)
    script = f"{IMPORT_GRAPH} {CREATE_EXTRACTOR}; IMPORT CANDIDATES FOR x FROM '{candidates_path}';"
    for index, (vote, field, pattern) in enumerate(RULES):
        script += f"CREATE RULE x.r{index} VOTE {vote} WHEN {field} =~ {'(?i).*' + pattern + '.*'!r};"
    run_surmise(script, database)
    surmise_rate = count / run_surmise("TRAIN EXTRACTOR x OPTIONS {classifier: 'none'}", database).seconds
    baseline_rate = measure_snorkel_throughput(count // 4)
    return [
        [
            "30 rules and the label model, candidates a second",
            f"{surmise_rate:,.0f}",
            f"Snorkel {baseline_rate:,.0f}",
            f"{surmise_rate / baseline_rate:.1f}x",
        ]
    ]


def measure_onnx_throughput(count: int) -> float:
    import numpy
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER_MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    texts = ["{} @ disease @ {} # gene # {}".format(*split_at_mentions(row)) for row in generate_candidates(count)]
    texts.sort(key=lambda text: len(tokenizer.encode(text)))

    def encode_texts() -> None:
        for start in range(0, count, ONNX_BATCH_SIZE):
            batch = tokenizer.encode_batch(texts[start : start + ONNX_BATCH_SIZE])
            ids, mask = numpy.array([text.ids for text in batch]), numpy.array([text.attention_mask for text in batch])
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})

    return count / measure_seconds(encode_texts)


def benchmark_encoder(temp_directory: Path) -> list[list[str]]:
    count, database = 4000, temp_directory / "encoder.surmise"
    train_path = write_candidates(temp_directory / "train.tsv", 50, first_id=count)
    candidates_path = write_candidates(temp_directory / "candidates.tsv", count)
    train = f"TRAIN EXTRACTOR x OPTIONS {{encoder: '{ENCODER_MODEL}', fine_tune: false}}"
    run_surmise(
        f"{IMPORT_GRAPH} {CREATE_EXTRACTOR} OPTIONS {{rules: 'associates'}}; "
        f"IMPORT CANDIDATES FOR x FROM '{train_path}'; {train}",
        database,
    )
    surmise_rate = count / run_surmise(f"IMPORT CANDIDATES FOR x FROM '{candidates_path}'", database).seconds
    baseline_rate = measure_onnx_throughput(count)
    return [
        [
            "MiniLM, sentences a second",
            f"{surmise_rate:,.0f}",
            f"ONNX Runtime {baseline_rate:,.0f}",
            f"{surmise_rate / baseline_rate:.1f}x",
        ]
    ]


def benchmark_scale(temp_directory: Path) -> list[list[str]]:
    batch_size, database, import_seconds = 1_000_000, temp_directory / "scale.surmise", 0.0
    run_surmise(f"{IMPORT_GRAPH} {CREATE_EXTRACTOR} OPTIONS {{rules: 'associates'}}", database)
    for first_id in range(0, 10 * batch_size, batch_size):
        import_seconds += run_surmise(
            f"IMPORT CANDIDATES FOR x FROM '{write_candidates(temp_directory / 'part.tsv', batch_size, first_id)}'",
            database,
        ).seconds
    train_run = run_surmise("TRAIN EXTRACTOR x", database, measure_memory=True)
    with gzip.open(get_data_root() / "data/pubmed/abstracts.pubtator.gz", "rt", encoding="utf-8") as file:
        (temp_directory / "new.pubtator").write_text("\n\n".join(file.read().split("\n\n")[-101:]), encoding="utf-8")
    import_run = run_surmise(f"IMPORT ARTICLES FROM '{temp_directory / 'new.pubtator'}'", database)
    extract_run = run_surmise(
        "EXTRACT ()-[e:DaG]->() RETURN e.evidence[0].text ORDER BY e.probability DESC LIMIT 20", database
    )
    return [
        [
            "Importing 10,000,000 candidates",
            f"{import_seconds:.0f} s, {get_size_megabytes(database):,.0f} MB on disk",
            "",
            "",
        ],
        ["Training on them", f"{train_run.seconds:.0f} s, {train_run.peak_megabytes:,.0f} MB", "", ""],
        [f"Adding {import_run.rows[0]['added']} articles", f"{import_run.seconds:.2f} s", "", ""],
        ["The 20 best edges, in a new process", f"{extract_run.seconds:.2f} s", "", ""],
    ]


def main() -> None:
    benchmarks, rows = {"rules": benchmark_rules, "encoder": benchmark_encoder, "scale": benchmark_scale}, []
    for name in sys.argv[1:] or ["rules", "encoder"]:
        with tempfile.TemporaryDirectory() as temp_directory:
            rows += benchmarks[name](Path(temp_directory))
    print_table(["Work", "Surmise", "Peer", "Ratio"], rows)


if __name__ == "__main__":
    main()
