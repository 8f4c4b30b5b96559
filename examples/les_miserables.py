"""A graph without biology: which characters of Les Misérables appear together?

It holds out 10% of the edges, counts how many are among the model's top predictions, and exports the graph with those
predictions for Gephi or Cytoscape. The data is Donald Knuth's (The Stanford GraphBase, 1993), as NetworkX ships it.

    pip install networkx pandas pyarrow
    python examples/les_miserables.py novel.graphml
"""

import argparse

import networkx as nx
import pandas as pd
import surmisedb

HOLDOUT_FRACTION = 0.1
PREDICT_CLAUSE = "PREDICT (a)-[p:MEETS]-(b) TOP $count"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphml", help="the file to write")
    graph = nx.les_miserables_graph()
    pairs = nx.to_pandas_edgelist(graph)
    holdout = pairs.sample(frac=HOLDOUT_FRACTION, random_state=0)
    params = {
        "characters": pd.DataFrame({"id": list(graph), "name": list(graph)}),
        "pairs": pairs.drop(holdout.index),
        "count": len(holdout),
        "graphml": parser.parse_args().graphml,
    }

    con = surmisedb.connect()
    con.execute("IMPORT NODES (:Character) FROM $characters", params)
    con.execute("IMPORT EDGES (:Character)-[:MEETS]->(:Character) FROM $pairs", params)
    con.execute("TRAIN MODEL meetings FOR (:Character)-[:MEETS]-(:Character)")

    predictions = con.execute(f"{PREDICT_CLAUSE} RETURN a.name, b.name, p.because[0]", params).fetchall()
    holdout_graph = nx.from_pandas_edgelist(holdout)
    for a, b, reason in predictions:
        print(f"{'held out' if holdout_graph.has_edge(a, b) else '':8}  {a} and {b}: {reason}")
    hit_count = sum(holdout_graph.has_edge(a, b) for a, b, _ in predictions)
    random_hit_count = len(predictions) * len(holdout) / (len(holdout) + nx.complement(graph).number_of_edges())
    print(
        f"{hit_count} of {len(predictions)} predictions are held-out edges. "
        f"A random ranking would find {random_hit_count:.1f}."
    )

    export_query = f"MATCH (a)-[p:MEETS]->(b) RETURN a, p, b UNION ALL {PREDICT_CLAUSE} RETURN a, p, b"
    con.execute(f"EXPORT ({export_query}) TO $graphml", params)


if __name__ == "__main__":
    main()
