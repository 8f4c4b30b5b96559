"""Times statements through Python, as runner.rs does through Rust: `runner.py ENGINE DATABASE RUNS [CHECK]`.

It prints the minimum duration, and the row count and first row of CHECK, or of the last statement without CHECK.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

LADYBUG_BUFFER_POOL_BYTES = 2 << 30


def create_executor(engine: str, path: str) -> Callable[[str], list[Any]]:
    if engine == "ladybug":
        import ladybug

        ladybug_connection = ladybug.Connection(ladybug.Database(path, buffer_pool_size=LADYBUG_BUFFER_POOL_BYTES))
        return lambda statement: ladybug_connection.execute(statement).get_all()
    import surmisedb

    connection = surmisedb.connect(path, progress=False)
    return lambda statement: connection.execute(statement).fetchall()


def main(engine: str, path: str, run_count: str, check_query: str = "") -> None:
    statements, execute, durations = sys.stdin.read().splitlines(), create_executor(engine, path), []
    for _ in range(int(run_count)):
        rows, start_time = [], time.perf_counter()
        for statement in statements:
            rows = execute(statement)
        durations.append(time.perf_counter() - start_time)
    rows = execute(check_query) if check_query else rows
    print(json.dumps({"seconds": min(durations), "result": [len(rows), rows[:1]]}, default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
