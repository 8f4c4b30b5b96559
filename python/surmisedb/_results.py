"""Converts a result to the types of optional packages, which are imported lazily."""

from html import escape
from importlib import import_module
from typing import Any

from ._native import Result

MAX_DISPLAY_ROWS = 50
MAX_CELL_LENGTH = 500


def import_optional(package: str) -> Any:
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this method requires {package}. Run: pip install {package}", name=package
        ) from error


def to_arrow(result: Result) -> Any:
    return import_optional("pyarrow").RecordBatchReader.from_stream(result).read_all()


def to_polars(result: Result) -> Any:
    return import_optional("polars").DataFrame(result)


def to_pandas(result: Result) -> Any:
    pandas, table = import_optional("pandas"), to_arrow(result)
    frame = table.to_pandas()
    # By default, nulls would convert integer columns to float and boolean columns to object.
    nullable_dtypes = {"int64": pandas.Int64Dtype(), "bool": pandas.BooleanDtype()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and str(column.type) in nullable_dtypes:
            frame[name] = nullable_dtypes[str(column.type)].__from_arrow__(column)
    return frame


def build_attributes(element: dict[str, Any], reserved_key: str) -> dict[str, Any]:
    """Returns the labels or the type of `element` with its properties. A property named `reserved_key` is renamed."""
    properties = dict(element["properties"])
    if reserved_key in properties:
        new_key = reserved_key
        while new_key in properties:
            new_key = "_" + new_key
        properties[new_key] = properties.pop(reserved_key)
    return {reserved_key: element[reserved_key], **properties}


def to_networkx(result: Result) -> Any:
    graph = import_optional("networkx").MultiDiGraph()
    nodes, edges = result._graph()
    graph.add_nodes_from((node["id"], build_attributes(node, "labels")) for node in nodes)
    graph.add_edges_from((edge["source"], edge["target"], build_attributes(edge, "type")) for edge in edges)
    return graph


def to_html(result: Result) -> str:
    def render_row(tag: str, texts: list[str]) -> str:
        cells = (text if len(text) <= MAX_CELL_LENGTH else text[:MAX_CELL_LENGTH] + "…" for text in texts)
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(text)}</{tag}>' for text in cells) + "</tr>"

    if not result.columns:
        changes = [f"{name.replace('_', ' ')}: {count:,}" for name, count in result.counters.items() if count]
        return f"<small>{', '.join(changes) or 'done'}</small>"
    body = "".join(render_row("td", texts) for texts in result._texts(MAX_DISPLAY_ROWS))
    footer = (
        f"<small>The first {MAX_DISPLAY_ROWS} of {len(result):,} rows</small>" if len(result) > MAX_DISPLAY_ROWS else ""
    )
    # The classes prevent MathJax from rendering text between two `$` in a notebook.
    header = f'<table class="tex2jax_ignore mathjax_ignore"><thead>{render_row("th", result.columns)}</thead>'
    return f"{header}<tbody>{body}</tbody></table>{footer}"
