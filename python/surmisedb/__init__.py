"""Surmise: an embedded graph database that also says which edges are missing, and why.

>>> import surmisedb
>>> con = surmisedb.connect()
>>> con.execute("CREATE (g:Gene {name: $name}) RETURN g.name", {"name": "IL13"}).fetchall()
[('IL13',)]
"""

import os

from ._async import AsyncConnection, connect_async
from ._connection import Connection, connect
from ._native import (
    BusyError,
    CancelledError,
    DamagedError,
    DataError,
    Error,
    FileError,
    LimitError,
    Notice,
    QueryError,
    Result,
)
from ._rules import Candidate
from ._temporal import Duration

# Fine-tuning would start candle's own threads, which a forked process lacks and would wait for.
os.environ.setdefault("CANDLE_NUM_THREADS", "1")

__all__ = [
    "AsyncConnection",
    "BusyError",
    "CancelledError",
    "Candidate",
    "Connection",
    "DamagedError",
    "DataError",
    "Duration",
    "Error",
    "FileError",
    "LimitError",
    "Notice",
    "QueryError",
    "Result",
    "connect",
    "connect_async",
]
