"""The progress bar of long statements."""

import sys
import time
from collections.abc import Callable
from typing import Any

ProgressCallback = Callable[[str, int, int | None], object]

DISPLAY_DELAY_SECONDS = 1.0


class ProgressBar:
    """Shows a statement's current task, once the statement has run for `DISPLAY_DELAY_SECONDS`."""

    def __init__(self) -> None:
        self.start_time: float | None = None
        self.bar: Any = None

    def __call__(self, task: str, completed: int, total: int | None) -> None:
        self.start_time = self.start_time or time.monotonic()
        if time.monotonic() - self.start_time < DISPLAY_DELAY_SECONDS:
            return
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(desc=task, total=total, initial=completed, leave=False, unit="", unit_scale=True)
        elif (self.bar.desc, self.bar.total) != (task, total) or completed < self.bar.n:
            self.bar.desc, self.bar.total = task, total
            self.bar.reset()
        self.bar.update(completed - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.start_time = self.bar = None


def resolve_progress_callback(progress: bool | ProgressCallback | None) -> ProgressCallback | None:
    """Converts the `progress` argument of `connect` to a callback, or to None if progress is disabled."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if isinstance(progress, bool):
        return ProgressBar() if progress else None
    if not callable(progress):
        raise TypeError("`progress` must be True, False, None or a function of (task, done, total)")
    return progress
