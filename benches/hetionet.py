"""Loads Hetionet into Surmise and the baseline systems, each by its fastest method."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ladybug
import pandas as pd
from harness import get_data_root

IMPORT_TEMPLATE = "IMPORT NODES FROM '{0}/nodes.tsv.gz'; IMPORT EDGES FROM '{0}/edges.tsv.gz'"


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype=str, quoting=csv.QUOTE_NONE, na_filter=False)


def get_directory() -> Path:
    return get_data_root() / "data" / "hetionet"


@dataclass
class Hetionet:
    nodes: pd.DataFrame
    edges: pd.DataFrame

    @staticmethod
    def read() -> "Hetionet":
        return Hetionet(read_table(get_directory() / "nodes.tsv.gz"), read_table(get_directory() / "edges.tsv.gz"))

    def prepare_ladybug_import(self, temp_directory: Path) -> list[str]:
        """Writes one plain CSV file for each table, as COPY needs. This is excluded from Ladybug's time."""
        statements = []
        for label, nodes in self.nodes.groupby("kind"):
            nodes[["id", "name"]].to_csv(temp_directory / f"{label}.csv", index=False)
            statements.append(f"CREATE NODE TABLE {label}(id STRING PRIMARY KEY, name STRING)")
            statements.append(f"COPY {label} FROM '{temp_directory / f'{label}.csv'}' (header=true, auto_detect=false)")
        label_by_id = dict(zip(self.nodes.id, self.nodes.kind, strict=True))
        for name, edges in self.edges.groupby("type"):
            edges[["source", "target"]].to_csv(temp_directory / f"{name}.csv", index=False)
            source, target = label_by_id[edges.source.iloc[0]], label_by_id[edges.target.iloc[0]]
            statements.append(f"CREATE REL TABLE {name}(FROM {source} TO {target})")
            statements.append(f"COPY {name} FROM '{temp_directory / f'{name}.csv'}' (header=true, auto_detect=false)")
        return statements

    def load_into_grafeo(self) -> Any:
        import grafeo

        database = grafeo.GrafeoDB()
        ids = {
            node.id: database.create_node([node.kind], {"id": node.id, "name": node.name}).id
            for node in self.nodes.itertuples()
        }
        for edge in self.edges.itertuples():
            database.create_edge(ids[edge.source], ids[edge.target], edge.type)
        database.create_property_index("id")
        return database


def run_in_ladybug(path: Path, statements: list[str], read_only: bool = False) -> list[Any]:
    """Opens a database, runs statements, closes it, and returns the last one's rows."""
    database = ladybug.Database(str(path), read_only=read_only)
    connection = ladybug.Connection(database)
    rows = [connection.execute(statement).get_all() for statement in statements][-1]
    connection.close()
    database.close()
    return rows
