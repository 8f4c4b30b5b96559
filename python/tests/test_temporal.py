from datetime import date, datetime, time, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import surmisedb

PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (date(2024, 2, 29), "2024-02-29"),
        (time(8, 30, 0, 5), "08:30:00.000005"),
        (time(0, 30, tzinfo=timezone(timedelta(hours=2))), "00:30+02:00"),
        (datetime(1, 1, 1, 12), "0001-01-01T12:00"),
        (datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1), "2024-10-27T02:30+01:00[Europe/Paris]"),
        (timedelta(hours=-25, microseconds=1), "P-1DT-59M-59.999999S"),
        (surmisedb.Duration(months=14, nanoseconds=1), "P1Y2MT0.000000001S"),
    ],
)
def test_values_round_trip(value: Any, text: str) -> None:
    result = surmisedb.connect().execute(
        "CREATE (n {value: $value}) RETURN n.value, toString(n.value)", {"value": value}
    )
    [(actual, actual_text)] = result.fetchall()
    assert (repr(actual), actual_text) == (repr(value), text)


def test_numpy_and_pandas_values_keep_their_nanoseconds() -> None:
    values = [
        pd.Timestamp("2024-01-01T00:00:00.000000001", tz="UTC"),
        pd.Timedelta(1),
        pd.NaT,
        np.datetime64("2024-01-01"),
        np.timedelta64(2, "M"),
        *np.array(["2024-01-01T00:00:00.000000001", "NaT"], "datetime64[ns]"),
    ]
    array = np.array(["2024-01-01"], "datetime64[ns]")
    text = "RETURN toStringList($values + $array)"
    [(texts,)] = surmisedb.connect().execute(text, {"values": values, "array": array}).fetchall()
    assert texts == [
        "2024-01-01T00:00:00.000000001Z",
        "PT0.000000001S",
        None,
        "2024-01-01",
        "P2M",
        "2024-01-01T00:00:00.000000001",
        None,
        "2024-01-01T00:00",
    ]


def test_date_before_the_year_one_is_text() -> None:
    assert surmisedb.connect().execute("RETURN date('-0044-03-15')").fetchall() == [("-0044-03-15",)]
