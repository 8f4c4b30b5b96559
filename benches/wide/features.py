"""The benchmarked features, each with its initial database and its baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


@dataclass
class LadybugBaseline:
    """Ladybug runs `script`, by default the feature's script. Its result must match Surmise's."""

    script: str = ""


@dataclass
class PythonBaseline:
    """A function of baselines.py. A peer does the same work as the feature. Any other baseline is a lower bound."""

    title: str
    arguments: list[str]
    is_peer: bool = False


@dataclass
class SurmiseBaseline:
    """A lower bound: simpler Surmise statements, run through Rust."""

    title: str
    script: str


@dataclass
class Feature:
    name: str
    database: str
    script: str
    """One statement on each line."""
    baseline: LadybugBaseline | PythonBaseline | SurmiseBaseline
    run_count: int = 1
    check_query: str = ""
    """A query whose result is compared instead of the script's."""


class Fixture(NamedTuple):
    """A database that is built by running `script` on a copy of the fixture `parent`."""

    parent: str
    script: str


def repeat_statement(template: str, count: int) -> str:
    return "\n".join(template.replace("#", str(index)) for index in range(count))


def build_train_statement(method: str) -> str:
    return f"TRAIN MODEL m FOR (:Customer)-[:BOUGHT]->(:Product) OPTIONS {{method: '{method}'}}"


def create_copy_baseline(*paths: str) -> PythonBaseline:
    return PythonBaseline("copying the bytes", ["copy", *paths])


IMPORT_NODES, IMPORT_EDGES = (
    "IMPORT NODES (:Person) FROM '{}'",
    "IMPORT EDGES (:Person)-[:FOLLOWS]->(:Person) FROM '{}'",
)
PEOPLE, FOLLOWS = "MATCH (p:Person)", "MATCH (a:Person)-[f:FOLLOWS]->(b:Person)"
NODE_TOTALS = f"{PEOPLE} RETURN count(*), sum(p.age), sum(p.score), count(p.bio)"
EDGE_TOTALS = f"{FOLLOWS} RETURN count(*), sum(f.since), sum(f.weight)"
RULES = ["true:makes|build", "true:launched", "true:sells|makes", "false:not", "false:competes|sued", "false:declined"]
CREATE_EXTRACTOR = "CREATE EXTRACTOR x FOR (:Maker)-[:MAKES]->(:Good)" + "".join(
    "\nCREATE RULE x.r{} VOTE {} WHEN text =~ '.*({}).*'".format(index, *rule.split(":"))
    for index, rule in enumerate(RULES)
)

SURMISE_FIXTURES = {
    "empty": Fixture("", "RETURN 1"),
    "people": Fixture("empty", IMPORT_NODES.format("people.csv")),
    "graph": Fixture("people", IMPORT_EDGES.format("follows.csv")),
    "posts": Fixture("graph", "IMPORT DOCUMENTS FROM 'posts.csv'"),
    "exported": Fixture("graph", "EXPORT DATABASE TO 'dump'"),
    "fragmented": Fixture("graph", f"{FOLLOWS} WHERE f.since < 2000 DELETE f"),
    "shop": Fixture(
        "empty",
        """IMPORT NODES (:Customer) FROM 'customers.csv'
        IMPORT NODES (:Product) FROM 'products.csv'
        IMPORT EDGES (:Customer)-[:BOUGHT]->(:Product) FROM 'bought.csv'
        IMPORT EDGES (:Product)-[:RELATED]->(:Product) FROM 'related.csv'
        IMPORT DOCUMENTS FROM 'blurbs.csv'""",
    ),
    "model": Fixture("shop", build_train_statement("ranker")),
    "large model": Fixture(
        "graph", "TRAIN MODEL m OPTIONS {method: 'distmult', epochs: 1, dimensions: 128, negatives: 1}"
    ),
    "stale": Fixture("model", repeat_statement("MATCH (c {id: 'c#'}), (g {id: 'g1#'}) CREATE (c)-[:BOUGHT]->(g)", 20)),
    "makers": Fixture(
        "empty",
        f"""IMPORT NODES (:Maker) FROM 'makers.csv'
        IMPORT NODES (:Good) FROM 'goods.csv'
        IMPORT EDGES (:Maker)-[:MAKES]->(:Good) FROM 'makes.csv'
        {CREATE_EXTRACTOR}""",
    ),
    "plain": Fixture("makers", "IMPORT ARTICLES FROM 'news.csv'"),
    "annotated": Fixture("makers", "IMPORT ARTICLES FROM 'news.pubtator'"),
    "candidates": Fixture("makers", "IMPORT CANDIDATES FOR x FROM 'candidates.csv'"),
    "extractor": Fixture("plain", "TRAIN EXTRACTOR x"),
}
LADYBUG_FIXTURES = {
    "empty": Fixture(
        "",
        "CREATE NODE TABLE Person(id STRING PRIMARY KEY, name STRING, age INT64, score DOUBLE, city STRING, bio STRING)"
        "\nCREATE REL TABLE FOLLOWS(FROM Person TO Person, since INT64, weight DOUBLE, via STRING)",
    ),
    "people": Fixture("empty", "COPY Person FROM 'people.parquet'"),
    "graph": Fixture("people", "COPY FOLLOWS FROM 'follows.parquet'"),
}


def list_file_features() -> Iterator[Feature]:
    for entity_type, database, statement, table, stem, check_query in [
        ("nodes", "empty", IMPORT_NODES, "Person", "people", NODE_TOTALS),
        ("edges", "people", IMPORT_EDGES, "FOLLOWS", "follows", EDGE_TOTALS),
    ]:
        for file_format, extension in {
            "CSV": "csv",
            "gzipped CSV": "csv.gz",
            "Parquet": "parquet",
            "JSONL": "jsonl",
        }.items():
            path, header = f"{stem}.{extension}", " (header = true)" if "CSV" in file_format else ""
            ladybug_baseline, parse_baseline = (
                LadybugBaseline(f"COPY {table} FROM '{path}'{header}"),
                PythonBaseline("PyArrow's parse", ["read_json", path]),
            )
            baseline = parse_baseline if file_format == "JSONL" else ladybug_baseline
            yield Feature(
                f"Import {entity_type}, {file_format}",
                database,
                statement.format(path),
                baseline,
                check_query=check_query,
            )
    yield Feature(
        "Import edges again", "graph", IMPORT_EDGES.format("follows.csv"), create_copy_baseline("follows.csv")
    )
    yield Feature("Import documents", "people", "IMPORT DOCUMENTS FROM 'posts.csv'", create_copy_baseline("posts.csv"))
    yield Feature("Import aliases", "people", "IMPORT ALIASES FROM 'aliases.csv'", create_copy_baseline("aliases.csv"))
    columns = "source STRING, target STRING, since STRING, weight DOUBLE, via STRING"
    yield Feature(
        "LOAD CSV",
        "empty",
        "LOAD CSV WITH HEADERS FROM 'follows.csv' AS row RETURN sum(toFloat(row.weight))",
        LadybugBaseline(f"LOAD WITH HEADERS ({columns}) FROM 'follows.csv' (header = true) RETURN sum(weight)"),
    )
    query = f"{FOLLOWS} RETURN a.id AS source, b.id AS target, f.since AS since, f.weight AS weight, f.via AS via"
    for file_format, baseline in {
        "CSV": LadybugBaseline(f"COPY ({query}) TO 'out/edges.csv'"),
        "Parquet": LadybugBaseline(f"COPY ({query}) TO 'out/edges.parquet'"),
        "JSONL": create_copy_baseline("follows.jsonl"),
    }.items():
        script = f"EXPORT ({query}) TO 'out/edges.{file_format.lower()}'"
        yield Feature(f"Export {file_format}", "graph", script, baseline, check_query=EDGE_TOTALS)
    script = f"EXPORT ({FOLLOWS} RETURN a, f, b) TO 'out/graph.graphml'"
    yield Feature("Export GraphML", "graph", script, create_copy_baseline("out"))
    yield Feature("Export the dump", "graph", "EXPORT DATABASE TO 'out/dump'", create_copy_baseline("out/dump"))
    yield Feature("Import the dump", "empty", "IMPORT DATABASE FROM 'dump'", create_copy_baseline("dump"))
    yield Feature("CHECK", "graph", "CHECK", PythonBaseline("reading the bytes", ["read", "graph.surmise"]))
    yield Feature("COMPACT", "fragmented", "COMPACT", create_copy_baseline("fragmented.surmise"))
    yield Feature("BACKUP", "graph", "BACKUP TO 'out/copy'", create_copy_baseline("graph.surmise"))


def list_write_features(size: int) -> Iterator[Feature]:
    unwind_range, count = f"UNWIND range(0, {10_000 * size - 1}) AS i", 50 * size
    unwind_pairs = f"{unwind_range} WITH i, 'p' + toString(i) AS s, 'p' + toString(i * 7 % {10_000 * size}) AS t"
    # As one MATCH, Ladybug makes this a cross product.
    match_endpoints = f"{unwind_pairs} MATCH (a:Person {{id: s}}) WITH i, a, t MATCH (b:Person {{id: t}})"
    for name, script in {
        "CREATE nodes": f"{unwind_range} CREATE (:Person {{id: 'n' + toString(i), age: i % 70, score: i / 7.0}})",
        "CREATE edges": f"{match_endpoints} CREATE (a)-[:FOLLOWS {{since: i % 30, weight: 0.5}}]->(b)",
        "MERGE nodes": f"{unwind_range} WITH 'p' + toString(2 * i) AS s MERGE (p:Person {{id: s}}) "
        "ON CREATE SET p.age = 1 ON MATCH SET p.age = 2",
        "MERGE edges": f"{match_endpoints} MERGE (a)-[f:FOLLOWS]->(b) ON CREATE SET f.since = 1",
        "SET on nodes": f"{PEOPLE} SET p.score = p.score * 2, p.bio = p.name",
        "SET on edges": f"{FOLLOWS} WHERE f.since < 2000 SET f.weight = f.weight / 2",
        "DELETE edges": f"{FOLLOWS} WHERE f.since < 2000 DELETE f",
        "DETACH DELETE": f"{PEOPLE} WHERE p.age < 25 DETACH DELETE p",
        "Small commits of nodes": repeat_statement("CREATE (:Person {id: 'n#', age: #})", count),
        "Small commits of edges": repeat_statement(
            "MATCH (a:Person {id: 'p#'}), (b:Person {id: 'p1#'}) CREATE (a)-[:FOLLOWS {since: #}]->(b)", count
        ),
    }.items():
        check_query = EDGE_TOTALS if "edges" in name else NODE_TOTALS
        yield Feature(
            name, "graph", script, LadybugBaseline(script.replace("toString(", "string(")), check_query=check_query
        )
    script = repeat_statement("MATCH (p:Person {id: 'p#'}) SET p.age = #", 10 * count)
    ladybug_baseline = LadybugBaseline(f"BEGIN TRANSACTION\n{script}\nCOMMIT")
    yield Feature(
        "Small writes in a transaction", "graph", f"BEGIN\n{script}\nCOMMIT", ladybug_baseline, check_query=NODE_TOTALS
    )


def list_query_features(size: int) -> Iterator[Feature]:
    match_start = "MATCH (a:Person {id: 'p1'})"
    for name, script in {
        "Lookups by id": repeat_statement("MATCH (p:Person {id: 'p#'}) RETURN p.name, p.age", 50 * size),
        "Filter nodes by number": f"{PEOPLE} WHERE p.age > 40 AND p.score < 0.5 RETURN count(*)",
        "Filter edges by number": f"{FOLLOWS} WHERE f.since >= 2010 AND f.weight < 0.3 RETURN count(*)",
        "Filter by text": f"{PEOPLE} WHERE lower(p.name) CONTAINS 'ka' OR p.bio =~ '.*zu[bd]a.*' RETURN count(*)",
        "Compare an edge's ends": f"{FOLLOWS} WHERE a.age > b.age + 10 RETURN count(*)",
        "Aggregate nodes": f"{PEOPLE} RETURN avg(p.score), min(p.age), max(p.age), sum(p.age * p.score)",
        "Aggregate edges": f"{FOLLOWS} RETURN avg(f.weight), max(f.since), sum(f.weight * f.since)",
        "Group nodes": f"{PEOPLE} RETURN p.city AS city, avg(p.score), count(*) ORDER BY city",
        "Group edges": f"{FOLLOWS} RETURN f.since AS year, f.via AS via, sum(f.weight) ORDER BY year, via",
        "Group by node": f"{FOLLOWS} RETURN b.id, sum(f.weight) AS total ORDER BY total DESC LIMIT 10",
        "Group by CASE": f"{FOLLOWS} RETURN CASE WHEN f.weight < 0.5 THEN 0 ELSE 1 END AS k, avg(b.age) ORDER BY k",
        "Group by a function": f"{FOLLOWS} RETURN round(f.weight, 1) AS k, sum(sqrt(f.weight)) ORDER BY k",
        "Count words": f"{PEOPLE} UNWIND string_split(p.bio, ' ') AS w RETURN w, count(*) AS n ORDER BY n DESC LIMIT 1",
        "Top edges": f"{FOLLOWS} RETURN a.id, b.id, f.weight ORDER BY f.weight DESC, a.id, b.id LIMIT 10",
        "Sort nodes": f"{PEOPLE} RETURN p.id, p.score ORDER BY p.score, p.id",
        "Sort edges": f"{FOLLOWS} RETURN f.since, f.weight ORDER BY f.since, f.weight SKIP {40_000 * size} LIMIT 1",
        "Distinct numbers": f"{FOLLOWS} RETURN count(DISTINCT f.weight)",
        "Distinct lists": f"{FOLLOWS} RETURN count(DISTINCT [a.age, b.age, f.since])",
        "Distinct joined strings": f"{FOLLOWS} RETURN count(DISTINCT a.city + b.city)",
        "Collect and unwind": f"{FOLLOWS} WITH a, collect(b.age) AS ages UNWIND ages AS age RETURN sum(age)",
        "Join on a value": f"{PEOPLE}, (q:Person) WHERE p.score = q.score AND p.id < q.id RETURN count(*)",
        "Two hops with conditions": f"{FOLLOWS}-[g:FOLLOWS]->(c:Person) WHERE f.since < g.since AND a.age < 30 "
        "RETURN avg(c.score)",
        "Triangles": f"{FOLLOWS}-[:FOLLOWS]->(c:Person)-[:FOLLOWS]->(a) RETURN count(*)",
        "OPTIONAL MATCH": f"{PEOPLE} OPTIONAL MATCH (p)-[f:FOLLOWS]->() WHERE f.weight > 0.9 RETURN count(f.via)",
        "EXISTS": f"{PEOPLE} WHERE NOT EXISTS {{ MATCH (p)-[f:FOLLOWS]->() WHERE f.since > 2020 }} RETURN count(*)",
        "COUNT": f"{PEOPLE} WHERE COUNT {{ MATCH (p)-[f:FOLLOWS]->() WHERE f.weight > 0.5 }} > 5 RETURN count(*)",
        "Variable length": f"{match_start}-[:FOLLOWS*1..4]->(b:Person) RETURN count(DISTINCT b.city)",
        "Shortest paths": f"{match_start}-[f:FOLLOWS* SHORTEST 1..10]->(b:Person) WHERE b.age = 30 "
        "RETURN sum(length(f))",
        "UNION": f"{PEOPLE} RETURN p.age AS x UNION {FOLLOWS} RETURN f.since AS x",
        "Return whole nodes": f"{PEOPLE} RETURN p",
    }.items():
        check_query = EDGE_TOTALS if name in ("UNION", "Return whole nodes") else ""
        yield Feature(name, "graph", script, LadybugBaseline(), run_count=3, check_query=check_query)
    yield Feature(
        "First lookup of a process", "graph", f"{match_start}-[:FOLLOWS]->(b) RETURN sum(b.age)", LadybugBaseline()
    )


def list_procedure_features() -> Iterator[Feature]:
    match_endpoints = "MATCH (a:Person {id: 'p1'}), (b:Person {id: 'p9999'})"
    for name, algorithm, script in [
        ("pagerank", "pagerank", "CALL pagerank() YIELD node, score RETURN node.id, score LIMIT 10"),
        ("components", "weak", "CALL components() YIELD component RETURN max(component)"),
        ("components, strong", "strong", "CALL components({strong: true}) YIELD component RETURN max(component)"),
        (
            "shortest_path",
            "dijkstra",
            f"{match_endpoints} CALL shortest_path(a, b, {{weight: 'weight'}}) YIELD cost RETURN cost",
        ),
    ]:
        yield Feature(name, "graph", script, PythonBaseline("SciPy, from arrays", ["scipy", algorithm]))
    script = f"{match_endpoints} CALL dwpc(a, null, ['FOLLOWS>', 'FOLLOWS>', '<FOLLOWS']) YIELD dwpc RETURN sum(dwpc)"
    paths = "MATCH (:Person {id: 'p1'})-[:FOLLOWS]->()-[:FOLLOWS]->()<-[:FOLLOWS]-(b) RETURN sum(id(b))"
    yield Feature("dwpc", "graph", script, SurmiseBaseline("matching the paths", paths))
    yield Feature("schema", "graph", "CALL schema()", SurmiseBaseline("reading the edges", EDGE_TOTALS))
    for name, database, path in [("search_documents", "posts", "posts.csv"), ("search_articles", "plain", "news.csv")]:
        yield Feature(
            name, database, f"CALL {name}('bakafo zudima')", PythonBaseline("splitting words", ["split_words", path])
        )
    yield Feature(
        "similar_pairs",
        "shop",
        "CALL similar_pairs('Product')",
        PythonBaseline("splitting words", ["split_words", "blurbs.csv"]),
    )
    yield Feature(
        "CREATE INDEX",
        "graph",
        "CREATE INDEX FOR (p:Person) ON (p.name)",
        SurmiseBaseline("hashing the values", f"{PEOPLE} RETURN count(DISTINCT p.name)"),
    )


def list_prediction_features() -> Iterator[Feature]:
    yield Feature("TRAIN degree", "shop", build_train_statement("degree"), create_copy_baseline("shop.surmise"))
    for method in ["ranker", "embedding", "doubler", "distmult", "node2vec", "diamond", "neighborhood", "random_walk"]:
        yield Feature(
            f"TRAIN {method}",
            "shop",
            build_train_statement(method),
            SurmiseBaseline("TRAIN degree", build_train_statement("degree")),
        )
    predict_query = "MATCH (c:Customer {id: 'c#'}) PREDICT (c)-[p:BOUGHT]->(g) TOP 10 RETURN g.name, p.probability"
    yield Feature(
        "PREDICT, 100 times",
        "model",
        repeat_statement(predict_query, 100),
        PythonBaseline("PyKEEN", ["pykeen", "100"], is_peer=True),
    )
    yield Feature(
        "PREDICT with because",
        "model",
        repeat_statement(f"{predict_query}, p.because", 100),
        SurmiseBaseline("without", repeat_statement(predict_query, 100)),
    )
    yield Feature(
        "First PREDICT of a process",
        "model",
        repeat_statement(predict_query, 1),
        PythonBaseline("reading the bytes", ["read", "model.surmise"]),
    )
    yield Feature(
        "First write beside a large model",
        "large model",
        "CREATE (:Person {id: 'new'})",
        PythonBaseline("one sync", ["copy"]),
    )
    nearest_script = repeat_statement(
        "MATCH (g:Product {id: 'g#'}) CALL nearest_nodes('m', g) YIELD node RETURN node.name", 100
    )
    yield Feature(
        "nearest_nodes", "model", nearest_script, SurmiseBaseline("one PREDICT", repeat_statement(predict_query, 1))
    )
    yield Feature("REFRESH", "stale", "REFRESH MODEL m", create_copy_baseline("stale.surmise"))
    yield Feature(
        "EVALUATE MODEL",
        "model",
        "EVALUATE MODEL m OPTIONS {train: {method: 'degree'}}",
        SurmiseBaseline("TRAIN degree", build_train_statement("degree")),
    )


def list_extraction_features() -> Iterator[Feature]:
    split_baseline, train_label_model = (
        PythonBaseline("splitting words", ["split_words", "news.csv"]),
        "TRAIN EXTRACTOR x OPTIONS {classifier: 'none'}",
    )
    extract_clause = "EXTRACT (m)-[e:MAKES]->(g)"
    yield Feature(
        "Import articles, plain", "makers", SURMISE_FIXTURES["plain"].script, create_copy_baseline("news.csv")
    )
    yield Feature(
        "Import articles, PubTator",
        "makers",
        SURMISE_FIXTURES["annotated"].script,
        create_copy_baseline("news.pubtator"),
    )
    yield Feature(
        "Import candidates", "makers", SURMISE_FIXTURES["candidates"].script, create_copy_baseline("candidates.csv")
    )
    yield Feature(
        "Rules and label model",
        "candidates",
        train_label_model,
        PythonBaseline("Snorkel", ["snorkel", *RULES], is_peer=True),
    )
    yield Feature("Rules on articles, mentions by name", "plain", train_label_model, split_baseline)
    yield Feature("Rules on articles, mentions by id", "annotated", train_label_model, split_baseline)
    yield Feature("TRAIN EXTRACTOR with the classifier", "candidates", "TRAIN EXTRACTOR x", split_baseline)
    yield Feature(
        "EVALUATE EXTRACTOR", "extractor", "EVALUATE EXTRACTOR x", SurmiseBaseline("TRAIN", "TRAIN EXTRACTOR x")
    )
    yield Feature(
        "EXTRACT with evidence",
        "extractor",
        f"{extract_clause} RETURN m.name, g.name, e.evidence[0].text",
        split_baseline,
    )
    yield Feature(
        "EXTRACT from a text",
        "extractor",
        f"{extract_clause} FROM 'Bakafo makes nothing.' RETURN e",
        SurmiseBaseline("reading the names", "MATCH (n) RETURN count(DISTINCT n.name)"),
    )
    yield Feature(
        "ACCEPT",
        "extractor",
        f"{extract_clause} WHERE NOT e.known ACCEPT e",
        SurmiseBaseline("EXTRACT", f"{extract_clause} RETURN count(e.evidence)"),
    )
    yield Feature("candidates_to_label", "extractor", "CALL candidates_to_label('x', 20)", split_baseline)


def list_features(size: int) -> list[Feature]:
    return [
        *list_file_features(),
        *list_write_features(size),
        *list_query_features(size),
        *list_procedure_features(),
        *list_prediction_features(),
        *list_extraction_features(),
    ]
