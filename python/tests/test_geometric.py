import numpy as np
import pytest
import surmisedb
from surmisedb._geometric import collect_arrays

NODE_FEATURES = {"Gene": ["size", "embedding"]}
EDGE_FEATURES = {"BINDS": ["weight"]}


@pytest.fixture
def con() -> surmisedb.Connection:
    connection = surmisedb.connect()
    connection.execute("""
        CREATE (:Thing:Gene {id: 'g1', size: 1, embedding: [0.5, 1.5]}), (c:Compound {id: 'c'}),
               (g:Gene {id: 'g2', embedding: [2, 3]}), (c)-[:BINDS {weight: 0.25}]->(g), (g)-[:NEAR]->()""")
    return connection


def test_arrays_index_nodes_within_their_type(con: surmisedb.Connection) -> None:
    stores = collect_arrays(con, NODE_FEATURES, EDGE_FEATURES)
    assert stores["Gene"]["id"] == ["g1", "g2"]
    np.testing.assert_array_equal(stores["Gene"]["x"], [[1, 0.5, 1.5], [np.nan, 2, 3]])
    assert stores["Compound", "BINDS", "Gene"]["edge_index"].tolist() == [[0], [1]]
    assert stores["Compound", "BINDS", "Gene"]["edge_attr"].tolist() == [[0.25]]
    assert stores["Gene", "NEAR", "_"]["edge_index"].tolist() == [[1], [0]]


@pytest.mark.parametrize(("features", "message"), [({"Gene": ["id"]}, "`id` of Gene"), ({"Gen": ["size"]}, "'Gen'")])
def test_invalid_features_are_named(con: surmisedb.Connection, features: dict[str, list[str]], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        con.to_torch_geometric(features)


def test_hetero_data_is_valid(con: surmisedb.Connection) -> None:
    pytest.importorskip("torch_geometric")
    data = con.to_torch_geometric(NODE_FEATURES, EDGE_FEATURES)
    assert data.validate()
    assert (data.num_nodes, data.num_edges, tuple(data["Gene"].x.shape)) == (4, 2, (2, 3))
