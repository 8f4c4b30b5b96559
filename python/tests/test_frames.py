"""Import and export of data frames and Parquet files."""

import datetime
import decimal
from itertools import product
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import surmisedb

COLUMNS = {
    "id": ["007", "α", "'=1"],
    "count": [2**62 + 1, None, -1],
    "score": [0.1, 1e-300, None],
    "flag": [None, True, False],
    "code": ["1", "", None],
    "tags": [["a", "b"], None, []],
    "nothing": [None, None, None],
}
VALUE_BY_LITERAL = {"null": None, "1": 1, "0.5": 0.5, "'α'": "α", "[true]": [True]}
QUERY = f"MATCH (n:N) RETURN {', '.join(f'n.{name} AS {name}' for name in COLUMNS if name != 'nothing')} ORDER BY id(n)"
EXPECTED_ROWS = list(zip(*list(COLUMNS.values())[:-1], strict=True))


def import_nodes(source: Any) -> surmisedb.Connection:
    con = surmisedb.connect()
    con.execute("IMPORT NODES (:N) FROM $source", {"source": source})
    return con


@pytest.mark.parametrize("converter", ["to_pandas", "to_polars", "to_arrow"])
def test_types_round_trip_through_each_frame_library(converter: str) -> None:
    result = import_nodes(pa.table(COLUMNS)).execute(QUERY)
    assert result.fetchall() == EXPECTED_ROWS
    assert import_nodes(getattr(result, converter)()).execute(QUERY).fetchall() == EXPECTED_ROWS


def test_import_accepts_null_polars_columns_and_results() -> None:
    frame = pl.DataFrame({**COLUMNS, "nested": [{"empty": []}] * 3})
    assert import_nodes(import_nodes(frame).execute(QUERY)).execute(QUERY).fetchall() == EXPECTED_ROWS


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "uncompressed"])
def test_parquet_round_trips_with_polars(tmp_path: Path, compression: Any) -> None:
    pl.DataFrame(COLUMNS).write_parquet(tmp_path / "in.parquet", compression=compression)
    import_nodes(tmp_path / "in.parquet").execute(f"EXPORT ({QUERY}) TO $out", {"out": tmp_path / "out.parquet"})
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == EXPECTED_ROWS


def test_import_converts_pandas_dtypes() -> None:
    frame = pd.DataFrame(
        {
            "id": [6.0, 7.0],
            "kind": pd.Categorical(["A", "B"]),
            "when": pd.to_datetime(["2020-01-02 03:00"] * 2).tz_localize("Europe/Berlin"),
            "day": [datetime.date(2020, 1, 2)] * 2,
            "price": [decimal.Decimal("1.25")] * 2,
            "small": np.array([1, 2], np.uint8),
            "missing": [0.5, np.nan],
        },
        index=[10, 3],
    )
    [(node,)] = import_nodes(frame).execute("MATCH (n:B) RETURN properties(n)")
    assert node == {"id": "7", "when": frame.when[3], "day": datetime.date(2020, 1, 2), "price": 1.25, "small": 2}
    assert import_nodes(frame.set_index("id")).execute("MATCH (n:A) RETURN n.id").fetchall() == [("6",)]


def test_sliced_list_column_round_trips_across_batches() -> None:
    frame = pl.DataFrame({"id": range(10_000), "items": [[n] * (n % 3) for n in range(10_000)]})[7:]
    round_tripped = (
        import_nodes(frame).execute("MATCH (n) RETURN toInteger(n.id) AS id, n.items AS items ORDER BY id").to_polars()
    )
    assert round_tripped.equals(frame)


def test_every_import_accepts_frame(demo_directory: Path) -> None:
    con = surmisedb.connect()
    for name in ["nodes", "edges", "documents", "aliases"]:
        frame = pd.read_csv(f"{name}.tsv", sep="\t")
        assert con.execute(f"IMPORT {name} FROM $f", {"f": frame}).fetchone() == (len(frame), 0, 0, 0)
        assert con.execute(f"IMPORT {name} FROM '{name}.tsv'").fetchone() == (0, 0, len(frame), 0)
    text = "ARV4 causes harbour lung."
    offsets = {"source_start": 12, "source_end": 24, "target_start": 0, "target_end": 4}
    frames = {
        "articles": pl.DataFrame({"id": [5], "text": [text]}),
        "candidates": pl.DataFrame([{"source": "D3", "target": "G104", "text": text, "label": True, **offsets}]),
    }
    con.execute("CREATE EXTRACTOR dag FOR (:Disease)-[:DaG]->(:Gene)")
    con.execute("IMPORT ARTICLES FROM $articles; IMPORT CANDIDATES FOR dag FROM $candidates", frames)
    result = con.execute("CALL candidates('dag') YIELD target, article, label RETURN target.name, article, label")
    assert result.fetchall() == [("ARV4", "5", None), ("ARV4", None, True)]


def test_evaluate_model_accepts_frame(demo: surmisedb.Connection) -> None:
    demo.execute("TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {method: 'degree'}")
    held_out = demo.execute("MATCH (d {id: 'D1'}) PREDICT (d)-[:DaG]->(g) TOP 2 RETURN d.id AS source, g.id AS target")
    assert demo.execute("EVALUATE MODEL m ON $f", {"f": held_out}).to_dicts()[0]["edges"] == 2


def test_frame_and_series_parameters_convert_to_lists() -> None:
    params = {"f": pd.DataFrame({"n": [1, 2], "tolist": 0}), "a": pd.Series([1]), "b": pl.Series([2]), "c": np.int8(3)}
    rows = surmisedb.connect().execute("UNWIND $f AS row RETURN row.n, $a + $b + $c", params).fetchall()
    assert rows == [(1, [1, 2, 3]), (2, [1, 2, 3])]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"name": ["a"]}), r"\$source: there is no column `id`. The columns are: name"),
        (pd.DataFrame({"name": []}), "no column `id`"),
        (pd.DataFrame({"id": ["a", None]}), r"\$source, row 2: `id` is empty"),
        (pd.DataFrame({"id": ["a", 1]}), r"\$source cannot be read.*column id"),
        (pd.DataFrame({"id": [["a"]]}), "`id` is a list"),
        (pd.DataFrame({"id": ["a"], "raw": [b"\xff"]}), "the column `raw`"),
        (pa.table([["a"], [1], [2]], names=["id", "n", "n"]), "two columns are named `n`"),
    ],
)
def test_invalid_frame_error_names_cause(frame: Any, message: str) -> None:
    with pytest.raises(surmisedb.DataError, match=message):
        import_nodes(frame)


def test_frames_need_no_file_access_and_are_read_only() -> None:
    params = {"f": pl.DataFrame({"id": ["a"]})}
    assert surmisedb.connect(file_access=False).execute("IMPORT NODES (:N) FROM $f", params).fetchone() == (1, 0, 0, 0)
    with pytest.raises(surmisedb.QueryError, match="is read-only"):
        surmisedb.connect().execute("BACKUP TO $f", params)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("[]", []),
        ("[1, 2.5, null]", [1.0, 2.5, None]),
        ("[9007199254740993, 0.5]", ["9007199254740993", "0.5"]),
        ("['a', 1, [true], null]", ["a", "1", "[true]", None]),
        ("[{a: 1}, null, {b: [{}]}]", [{"a": 1, "b": None}, None, {"a": None, "b": [None]}]),
    ],
)
def test_mixed_column_gets_common_supertype(values: str, expected: list[Any], tmp_path: Path) -> None:
    con, query = surmisedb.connect(), f"UNWIND {values} AS v RETURN v"
    con.execute(f"EXPORT ({query}) TO $out", {"out": tmp_path / "out.parquet"})
    assert con.execute(query).to_arrow()["v"].to_pylist() == expected
    assert con.execute(query).to_polars()["v"].to_list() == expected
    assert pl.read_parquet(tmp_path / "out.parquet")["v"].to_list() == expected
    assert con.execute(query).to_pandas().shape == (len(expected), 1)


def test_columnar_result_handles_type_change_between_batches() -> None:
    case_expressions = [
        f"CASE WHEN n < 5000 THEN {a} WHEN n % 2 = 0 THEN {b} END"
        for a, b in product(VALUE_BY_LITERAL, VALUE_BY_LITERAL)
    ]
    query = f"UNWIND range(0, 9999) AS n RETURN n, n AS again, {', '.join(case_expressions)}"
    pairs = list(product(VALUE_BY_LITERAL.values(), VALUE_BY_LITERAL.values()))
    expected = [(n, n, *(a if n < 5000 else None if n % 2 else b for a, b in pairs)) for n in range(10_000)]
    con = surmisedb.connect()
    result = con.execute(query)
    assert repr(result.fetchall()) == repr(expected) and len(result) == 10_000
    assert result.to_arrow().slice(4995, 10).equals(con.execute(f"{query} SKIP 4995 LIMIT 10").to_arrow())


def test_arrow_path_matches_python_path() -> None:
    result = surmisedb.connect().execute("CREATE p = (:A {n: 1})-[:T {w: 0.5}]->(:B {n: 2}) RETURN p")
    assert result.to_arrow().to_pylist() == result.to_dicts()


def test_to_networkx_matches_graphml_export(tmp_path: Path) -> None:
    con, query = surmisedb.connect(), "MATCH p = (a)-[e]->() RETURN a, [e], p"
    con.execute(
        "CREATE (a:A {name: $name, n: 1, ok: true})-[:T {w: 0.5}]->(b:B {n: 2}), (a)-[:T]->(b)", {"name": '<α & "b">'}
    )
    con.execute(f"EXPORT ({query}) TO $out", {"out": tmp_path / "out.graphml"})
    direct, from_graphml = con.execute(query).to_networkx(), nx.read_graphml(tmp_path / "out.graphml")
    assert direct.nodes[0] == {"labels": ["A"], "name": '<α & "b">', "n": 1, "ok": True}
    assert from_graphml.nodes["n0"] == {**direct.nodes[0], "labels": "A", "label": direct.nodes[0]["name"]}
    for graph in [direct, from_graphml]:
        assert len(graph) == 2 and [data for *_, data in graph.edges(data=True)] == [
            {"type": "T", "w": 0.5},
            {"type": "T"},
        ]


@pytest.mark.filterwarnings("ignore:the graph is too small")
def test_embeddings_match_nearest_nodes_similarity(demo: surmisedb.Connection) -> None:
    demo.execute("TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {method: 'embedding', epochs: 3}")
    ids, vectors = demo.embeddings("m", "Gene")
    assert len(ids) == len(vectors) == 84 and vectors.dtype == np.float32
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    query = "MATCH (g {id: $id}) CALL nearest_nodes('m', g, 1) YIELD node, similarity RETURN node.id, similarity"
    [(nearest, similarity)] = demo.execute(query, {"id": ids[0]})
    assert unit_vectors[0] @ unit_vectors[ids.index(nearest)] == pytest.approx(similarity, abs=1e-5)
    with pytest.raises(surmisedb.QueryError, match="Did you mean `Gene`"):
        demo.embeddings("m", "Gen")
