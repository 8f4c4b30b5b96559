"""A connection for asyncio. Its statements run on a thread of its own, so they never block the event loop."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from ._connection import Connection, connect
from ._native import Result

Output = TypeVar("Output")

# An interrupt is lost if it arrives just before its statement starts, so it is repeated.
INTERRUPT_INTERVAL_SECONDS = 0.02


class AsyncConnection:
    """An open database. Calls from several tasks take turns. As an async context manager, it closes on exit."""

    def __init__(self, connection: Connection, executor: ThreadPoolExecutor) -> None:
        self._connection = connection
        self._executor = executor
        self._lock = asyncio.Lock()
        self._transaction_task: asyncio.Task[Any] | None = None

    async def execute(self, text: str, params: Mapping[str, Any] | None = None) -> Result:
        """Like `Connection.execute`. Cancelling the task stops the statement."""
        return await self._run_in_turn(lambda: self._connection.execute(text, params))

    async def executemany(self, text: str, params: Iterable[Mapping[str, Any]]) -> dict[str, int]:
        """Like `Connection.executemany`."""
        return await self._run_in_turn(lambda: self._connection.executemany(text, params))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncConnection]:
        """Commits at the end of the block, or rolls back on an exception. Other tasks that use this connection wait.

        The task that enters the block may use either this connection or the one that it yields. Tasks that it starts
        must use the latter.
        """
        if self._transaction_task is asyncio.current_task():
            await self.execute("BEGIN")  # Raises the error for a nested transaction.
        async with self._lock:
            self._transaction_task, inner = asyncio.current_task(), AsyncConnection(self._connection, self._executor)
            try:
                await inner.execute("BEGIN")
                yield inner
                await inner.execute("COMMIT")
            finally:
                self._transaction_task = None
                await asyncio.shield(asyncio.wrap_future(self._executor.submit(self._roll_back)))

    async def close(self) -> None:
        """Rolls back any open transaction and closes the file."""
        await self._run_in_turn(self._connection.close)

    async def __aenter__(self) -> AsyncConnection:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _roll_back(self) -> None:
        if self._connection.in_transaction:
            self._connection.execute("ROLLBACK")

    async def _run_in_turn(self, operation: Callable[[], Output]) -> Output:
        if self._transaction_task is asyncio.current_task():
            return await self._run_on_thread(operation)
        async with self._lock:
            return await self._run_on_thread(operation)

    async def _run_on_thread(self, operation: Callable[[], Output]) -> Output:
        future = self._executor.submit(operation)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            future.cancel()
            while not future.done():
                self._connection.interrupt()
                await asyncio.sleep(INTERRUPT_INTERVAL_SECONDS)
            raise


async def connect_async(path: str | os.PathLike[str] | None = None, **options: Any) -> AsyncConnection:
    """Like `connect`, with the same keywords."""
    executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="surmise")
    return AsyncConnection(await asyncio.wrap_future(executor.submit(connect, path, **options)), executor)
