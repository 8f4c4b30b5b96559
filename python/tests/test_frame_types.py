"""Data frames and Parquet files keep their values, whatever their Arrow types."""

import datetime as dt
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import surmisedb

OSLO_NOON = dt.datetime(2020, 6, 1, 12, tzinfo=ZoneInfo("Europe/Oslo"))
UUID = uuid.UUID(int=2**127 + 7)
TEMPORAL_LITERALS = [
    "date('1500-01-02')",
    "localdatetime('2020-01-02T03:04:05.000000006')",
    "datetime('2020-06-01T12:00[Europe/Oslo]')",
    "datetime('2020-06-01T12:00-03:30')",
    "datetime('2020-06-01T12:00Z')",
    "localtime('10:30')",
    "duration('P2DT3H')",
]


def import_nodes(source: Any) -> surmisedb.Connection:
    con = surmisedb.connect()
    con.execute("IMPORT NODES (:N) FROM $source", {"source": source})
    return con


def fetch_properties(source: Any) -> list[dict[str, Any]]:
    return [row[0] for row in import_nodes(source).execute("MATCH (n) RETURN properties(n) ORDER BY n.id")]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.RunEndEncodedArray.from_arrays([1], [7]), 7),
        (pa.array([2**63 + 5], pa.uint64()), str(2**63 + 5)),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())), {"k": 1}),
        (pa.array([UUID.bytes], pa.uuid()), str(UUID)),
        (pa.array([1], pa.bool8()), True),
        (pa.array([np.float16(0.5)]), 0.5),
        (pa.array(["a"], pa.string_view()), "a"),
        (pa.array([Decimal("1.25")]), 1.25),
        (pa.array([Decimal("12345678901234567")]), 12345678901234567),
        (pa.array([Decimal("0.12345678901234567890")]), "0.12345678901234567890"),
        (pa.UnionArray.from_sparse(pa.array([1], pa.int8()), [pa.array(["a"]), pa.array([2])]), 2),
        (pa.array([dt.date(2020, 1, 2)], pa.date64()), dt.date(2020, 1, 2)),
        (pa.array([[dt.date(2020, 1, 2)]]), [dt.date(2020, 1, 2)]),
        (pa.array([OSLO_NOON]), OSLO_NOON),
        (pa.array([dt.time(10, 30)], pa.time32("s")), dt.time(10, 30)),
        (pa.array([dt.timedelta(days=2, seconds=5)]), dt.timedelta(days=2, seconds=5)),
        (pa.array([pa.MonthDayNano([1, 2, 3])]), surmisedb.Duration(1, 2, 3)),
    ],
)
def test_arrow_type_keeps_its_value(array: Any, expected: Any) -> None:
    [properties] = fetch_properties(pa.table({"id": ["a"], "value": array}))
    assert (properties["value"], type(properties["value"])) == (expected, type(expected))


@pytest.mark.parametrize("values", [[b"\xff"], pd.period_range("2020-01", periods=1, freq="M")])
def test_unsupported_type_names_its_column(values: Any) -> None:
    frame = pd.DataFrame({"id": ["a"], "odd": values})
    for statement in ["IMPORT NODES FROM $frame", "UNWIND $frame AS row RETURN row"]:
        with pytest.raises(surmisedb.DataError, match="column `odd`"):
            surmisedb.connect().execute(statement, {"frame": frame})


@pytest.mark.parametrize("compression", ["lz4", "brotli"])
def test_parquet_codecs_and_uuid_ids(tmp_path: Path, compression: str) -> None:
    pq.write_table(pa.table({"id": pa.array([UUID.bytes], pa.uuid())}), tmp_path / "a.parquet", compression=compression)
    assert fetch_properties(tmp_path / "a.parquet") == [{"id": str(UUID)}]


def test_hive_partitions_become_columns(tmp_path: Path) -> None:
    table = pa.table({"id": ["a", "b"], "year": [2001, None], "code": ["007", "1/2"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "code"])
    expected = [{"id": "a", "year": 2001, "code": "007"}, {"id": "b", "code": "1/2"}]
    assert fetch_properties(tmp_path) == fetch_properties(tmp_path / "*" / "*" / "*.parquet") == expected


def test_named_range_index_is_a_column(tmp_path: Path) -> None:
    frame = pd.DataFrame({"id": ["a", "b"]}, index=pd.RangeIndex(2005, 1999, -4, name="year"))
    frame.to_parquet(tmp_path / "a.parquet")
    expected = [{"id": "a", "year": 2005}, {"id": "b", "year": 2001}]
    assert fetch_properties(frame) == fetch_properties(tmp_path / "a.parquet") == expected
    assert surmisedb.connect().execute("RETURN $frame", {"frame": frame}).fetchall() == [(expected,)]
    assert fetch_properties(frame.rename_axis(None)) == [{"id": "a"}, {"id": "b"}]


def test_missing_value_in_records_is_absent() -> None:
    frame = pd.DataFrame({"id": ["a", "b"], "name": [None, "x"], "score": [None, 0.5]})
    assert fetch_properties(frame.to_dict("records")) == fetch_properties(frame)
    assert fetch_properties([{"id": "a", "name": pd.NA, "seen": pd.NaT}]) == [{"id": "a"}]
    with pytest.raises(surmisedb.DataError, match="row 2: `id` is empty"):
        import_nodes(pd.DataFrame({"id": ["a", None]}).to_dict("records"))


def test_numpy_date_is_not_a_number() -> None:
    result = surmisedb.connect().execute("RETURN $date", {"date": np.datetime64("2020-01-02", "ns")})
    assert result.fetchall() == [(dt.datetime(2020, 1, 2),)]


@pytest.mark.parametrize("converter", ["to_pandas", "to_polars", "to_arrow"])
@pytest.mark.parametrize("literal", TEMPORAL_LITERALS)
def test_temporal_value_round_trips_through_a_frame(literal: str, converter: str) -> None:
    if converter == "to_polars" and "-03:30" in literal:
        pytest.skip("Polars has no zones that are only an offset")
    result = surmisedb.connect().execute(
        f"UNWIND [{literal}, null] AS value RETURN toString(value IS NULL) AS id, value"
    )
    con = import_nodes(getattr(result, converter)())
    assert con.execute(f"MATCH (n) RETURN n.value = {literal} ORDER BY n.id").fetchall() == [(True,), (None,)]


def test_networkx_keeps_labels_and_types_beside_properties() -> None:
    con = surmisedb.connect()
    graph = con.execute("CREATE p = (:A {labels: 'own'})-[:BINDS {type: 'inhibitor'}]->() RETURN p").to_networkx()
    assert graph.nodes[0] == {"labels": ["A"], "_labels": "own"}
    assert graph.edges[0, 1, 0] == {"type": "BINDS", "_type": "inhibitor"}
