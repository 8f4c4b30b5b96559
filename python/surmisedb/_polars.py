"""Prepares Polars frames for import by arrow-rs."""

from typing import Any

import polars


def without_null_type(frame: Any) -> Any:
    """Casts Null columns to String, because Polars exports them with a buffer that the Arrow format forbids."""

    def replace_null(dtype: Any) -> Any:
        if isinstance(dtype, polars.List):
            return polars.List(replace_null(dtype.inner))
        if isinstance(dtype, polars.Struct):
            return polars.Struct({field.name: replace_null(field.dtype) for field in dtype.fields})
        return polars.String if dtype == polars.Null else dtype

    schema = frame.collect_schema()
    return frame.cast({name: replace_null(dtype) for name, dtype in schema.items() if replace_null(dtype) != dtype})
