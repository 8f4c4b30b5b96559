"""Exports a graph to PyTorch Geometric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ._native import Connection
from ._results import import_optional

UNLABELLED_NODE_TYPE = "_"
# A node has one type in PyTorch Geometric: the first of its labels that has features, or else its first label.
NODE_TYPE = f"coalesce([name IN $labels WHERE name IN labels({{0}})][0], label({{0}}), '{UNLABELLED_NODE_TYPE}')"

NODE_QUERY = f"""
    MATCH (n) WITH n, {NODE_TYPE.format("n")} AS type ORDER BY id(n)
    RETURN type, collect(id(n)), collect([n.id]), collect([key IN coalesce($features[type], []) | n[key]])"""
EDGE_QUERY = f"""
    MATCH (a)-[e]->(b)
    RETURN {NODE_TYPE.format("a")}, type(e), {NODE_TYPE.format("b")}, collect(id(a)), collect(id(b)),
           collect(CASE WHEN type(e) IN keys($features) THEN [key IN $features[type(e)] | e[key]] END)"""

Features = Mapping[str, Sequence[str]]


def build_feature_matrix(owner: str, keys: Sequence[str], rows: list[list[Any]]) -> Any:
    """Returns a float32 matrix with one column for each number and several for each list. A missing value is NaN."""
    np, blocks = import_optional("numpy"), []
    for key, values in zip(keys, zip(*rows, strict=True), strict=True):
        present = [index for index, value in enumerate(values) if value is not None]
        message = f"the property `{key}` of {owner} must hold numbers, or lists of numbers of one length"
        try:
            numbers = np.array([values[index] for index in present])
        except ValueError as error:
            raise ValueError(message) from error
        if not present or numbers.dtype.kind not in "biuf":
            raise ValueError(message)
        block = np.full((len(values), numbers[0].size), np.nan, np.float32)
        block[present] = numbers.reshape(len(present), -1)
        blocks.append(block)
    return np.hstack(blocks)


def collect_arrays(
    connection: Connection, node_features: Features, edge_features: Features
) -> dict[Any, dict[str, Any]]:
    """Returns the attributes of each node type and of each (source type, edge type, target type), as NumPy arrays."""
    np, node_ids = import_optional("numpy"), {}
    stores: dict[Any, dict[str, Any]] = {}
    parameters = {"labels": list(node_features), "features": dict(node_features)}
    for node_type, internal_ids, ids, rows in connection.execute(NODE_QUERY, parameters):
        node_ids[node_type] = np.array(internal_ids)
        stores[node_type] = {"num_nodes": len(ids), "id": [node_id for [node_id] in ids]}
        if node_features.get(node_type):
            stores[node_type]["x"] = build_feature_matrix(node_type, node_features[node_type], rows)
    parameters["features"] = dict(edge_features)
    for source_type, edge_type, target_type, sources, targets, rows in connection.execute(EDGE_QUERY, parameters):
        endpoints = [node_ids[source_type].searchsorted(sources), node_ids[target_type].searchsorted(targets)]
        store = stores[source_type, edge_type, target_type] = {"edge_index": np.stack(endpoints).astype(np.int64)}
        if edge_features.get(edge_type):
            store["edge_attr"] = build_feature_matrix(edge_type, edge_features[edge_type], rows)
    edge_types = {name[1] for name in stores if isinstance(name, tuple)}
    if unknown := (node_features.keys() - node_ids.keys()) | (edge_features.keys() - edge_types):
        raise ValueError(f"features were requested for {sorted(unknown)}, but no node or edge has that type")
    return stores


def build_hetero_data(stores: dict[Any, dict[str, Any]]) -> Any:
    data, torch = import_optional("torch_geometric").data.HeteroData(), import_optional("torch")
    for name, attributes in stores.items():
        for key, value in attributes.items():
            data[name][key] = torch.from_numpy(value) if hasattr(value, "dtype") else value
    return data
