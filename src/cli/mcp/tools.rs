//! The tools of the MCP server. The doc comments of their arguments become the descriptions that a model reads.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use surmise_common::parse_options;
use surmise_query::QuotedName;

use super::session::{MAX_ROWS, ToolSession};
use crate::{Error, Result};

const DEFAULT_QUERY_ROWS: usize = 100;
const DEFAULT_RANKED_ROWS: usize = 10;

pub(super) struct ToolDefinition {
    pub name: &'static str,
    description: &'static str,
    pub needs_writes: bool,
    add_input_schema: fn(Tool) -> Tool,
    pub run: fn(&mut ToolSession, JsonObject) -> Result<Json>,
}

impl ToolDefinition {
    pub fn describe(&self, allows_writes: bool) -> Tool {
        let is_read_only = !(self.needs_writes || allows_writes && self.name == "run_query");
        let tool = Tool::new(self.name, self.description, JsonObject::new());
        (self.add_input_schema)(tool).with_annotations(ToolAnnotations::new().read_only(is_read_only))
    }
}

macro_rules! tool {
    ($function:ident($arguments:ty), needs_writes: $needs_writes:literal, $description:expr) => {
        ToolDefinition {
            name: stringify!($function),
            description: $description,
            needs_writes: $needs_writes,
            add_input_schema: Tool::with_input_schema::<$arguments>,
            run: |session, arguments| $function(session, parse_options(arguments)?),
        }
    };
}

pub(super) static TOOLS: [ToolDefinition; 8] = [
    tool!(get_schema(NoArguments), needs_writes: false,
        "List the labels and edge types with their counts and properties, the indexes, the models that predict_edges \
        can use, and the extractors that find_evidence can use. Call this first."),
    tool!(run_query(QueryArguments), needs_writes: false, include_str!("run_query.txt")),
    tool!(search(SearchArguments), needs_writes: false,
        "Find nodes by a part of their name, or search the words of documents or articles. Returns the best matches."),
    tool!(predict_edges(EdgeArguments), needs_writes: false,
        "Predict edges that the graph probably lacks, each with a probability and reasons. Give source to rank targets, \
        target to rank sources, or both to score one pair. The results are hypotheses, not facts."),
    tool!(find_evidence(EdgeArguments), needs_writes: false,
        "Find edges that the stored articles state, each with a probability and the sentences and articles that support \
        it. Give source, target, both or neither. `known` says whether the graph has the edge already."),
    tool!(list_sentences_to_label(SentenceArguments), needs_writes: true,
        "List the sentences whose labels would teach an extractor most. Spans are the character offsets of the two \
        mentions. Pass each id to label_sentence."),
    tool!(label_sentence(LabelArguments), needs_writes: true,
        "Record whether a sentence states its extractor's relation. Afterwards, run TRAIN EXTRACTOR with the \
        extractor's name in run_query to learn from the labels."),
    tool!(review_edge(ReviewArguments), needs_writes: true,
        "Accept or reject an edge from predict_edges or find_evidence. Accepting stores it with its provenance, and \
        rejecting stops it from being proposed again. Read its reasons or sentences first."),
];

#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

fn get_schema(session: &mut ToolSession, NoArguments {}: NoArguments) -> Result<Json> {
    let sections = [
        (
            "nodes",
            "CALL schema() YIELD kind, name, count, properties WHERE kind = 'node' RETURN name AS label, count, properties",
        ),
        (
            "edges",
            "CALL schema() YIELD kind, name, source, target, count, properties WHERE kind = 'edge' \
            RETURN name AS type, source, target, count, properties",
        ),
        ("indexes", "SHOW INDEXES YIELD name, type, labelsOrTypes, properties"),
        ("models", "CALL models()"),
        ("extractors", "CALL extractors()"),
    ];
    sections.into_iter().map(|(name, text)| Ok((name, session.run_statement(text, Json::Null, MAX_ROWS)?))).collect()
}

#[derive(Deserialize, JsonSchema)]
struct QueryArguments {
    /// One statement.
    query: String,
    /// The value of each $name in the statement.
    #[serde(default)]
    parameters: JsonObject,
    /// The most rows to return: by default 100, and at most 1000.
    limit: Option<usize>,
}

fn run_query(session: &mut ToolSession, QueryArguments { query, parameters, limit }: QueryArguments) -> Result<Json> {
    session.run_statement(&query, parameters.into(), limit.unwrap_or(DEFAULT_QUERY_ROWS))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum SearchScope {
    #[default]
    Names,
    Documents,
    Articles,
}

#[derive(Deserialize, JsonSchema)]
struct SearchArguments {
    /// A part of a name; or for documents and articles, words and "quoted phrases".
    text: String,
    /// What to search: the names, ids and aliases of nodes (the default), the documents that describe nodes, or articles.
    #[serde(default)]
    scope: SearchScope,
    /// The number of results, by default 10.
    limit: Option<usize>,
}

fn to_ranked_limit(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_RANKED_ROWS).min(MAX_ROWS)
}

fn search(session: &mut ToolSession, SearchArguments { text, scope, limit }: SearchArguments) -> Result<Json> {
    let statement = match scope {
        SearchScope::Names => {
            "MATCH (n) WITH n, toStringList([n['name'], n['title'], n.id]) + COLLECT { CALL aliases(n) YIELD alias RETURN alias } AS names \
            WITH n, coll.min([name IN names WHERE toLower(name) CONTAINS toLower($text) | size(name)]) AS length \
            WHERE length IS NOT NULL \
            RETURN labels(n) AS labels, properties(n) AS properties ORDER BY length, id(n) LIMIT $limit"
        }
        SearchScope::Documents => {
            "CALL search_documents($text, $limit) YIELD node, text, score \
            RETURN labels(node) AS labels, node.id AS id, node['name'] AS name, text, score"
        }
        SearchScope::Articles => "CALL search_articles($text, $limit)",
    };
    session.run_statement(statement, json!({"text": text, "limit": to_ranked_limit(limit)}), MAX_ROWS)
}

/// Returns the internal id of the one node that has `name` as its `id`, or else as its `name`.
fn resolve_node(session: &mut ToolSession, name: &str) -> Result<Json> {
    let conditions = ["n.id = $name OR n.id = toInteger($name)", "toLower(toStringOrNull(n['name'])) = toLower($name)"];
    for condition in conditions {
        let text = format!("MATCH (n) WHERE {condition} RETURN id(n) AS node, labels(n) AS labels, n.id AS id");
        let result = session.run_statement(&text, json!({"name": name}), DEFAULT_RANKED_ROWS)?;
        match result["rows"].as_array().map_or(&[][..], Vec::as_slice) {
            [] => {}
            [row] => return Ok(row["node"].clone()),
            _ => {
                let rows = &result["rows"];
                return Err(Error::query(format!(
                    "'{name}' names several nodes: {rows}. Pass an `id`, or use run_query"
                )));
            }
        }
    }
    Err(Error::query(format!("no node has the id or the name '{name}'. Find it with search")))
}

#[derive(Deserialize, JsonSchema)]
struct EdgeArguments {
    /// An edge type that has a model or an extractor in get_schema.
    edge_type: String,
    /// The id or the name of the node at which the edge starts.
    source: Option<String>,
    /// The id or the name of the node at which the edge ends.
    target: Option<String>,
    /// The number of results, by default 10.
    limit: Option<usize>,
}

/// Binds `source` and `target` where they are given, then runs `keyword` on the edge `e` between them, and `rest`.
fn propose_edges(session: &mut ToolSession, arguments: &EdgeArguments, keyword: &str, rest: &str) -> Result<Json> {
    let (mut text, mut parameters) = (String::new(), json!({"limit": to_ranked_limit(arguments.limit)}));
    for (variable, name) in [("source", &arguments.source), ("target", &arguments.target)] {
        if let Some(name) = name {
            parameters[variable] = resolve_node(session, name)?;
            text += &format!("MATCH ({variable}) WHERE id({variable}) = ${variable} ");
        }
    }
    text += &format!("{keyword} (source)-[e:{}]->(target) {rest}", QuotedName(&arguments.edge_type));
    session.run_statement(&text, parameters, MAX_ROWS)
}

const RETURN_ENDPOINTS: &str = "RETURN {id: source.id, name: source['name']} AS source_node, \
    {id: target.id, name: target['name']} AS target_node, e.probability AS probability, e.known AS known";

fn predict_edges(session: &mut ToolSession, arguments: EdgeArguments) -> Result<Json> {
    let rest = format!("TOP $limit {RETURN_ENDPOINTS}, e.because AS reasons ORDER BY probability DESC");
    propose_edges(session, &arguments, "PREDICT", &rest)
}

fn find_evidence(session: &mut ToolSession, arguments: EdgeArguments) -> Result<Json> {
    let rest = format!("{RETURN_ENDPOINTS}, e.evidence[..5] AS evidence ORDER BY probability DESC LIMIT $limit");
    propose_edges(session, &arguments, "EXTRACT", &rest)
}

#[derive(Deserialize, JsonSchema)]
struct SentenceArguments {
    /// The name of an extractor in get_schema.
    extractor: String,
    /// The number of sentences, by default 10.
    limit: Option<usize>,
}

fn list_sentences_to_label(
    session: &mut ToolSession,
    SentenceArguments { extractor, limit }: SentenceArguments,
) -> Result<Json> {
    let text = "CALL candidates_to_label($extractor, $limit) YIELD id, text, source_span, target_span";
    session.run_statement(text, json!({"extractor": extractor, "limit": to_ranked_limit(limit)}), MAX_ROWS)
}

#[derive(Deserialize, JsonSchema)]
struct LabelArguments {
    /// The name of an extractor in get_schema.
    extractor: String,
    /// An id from list_sentences_to_label.
    id: String,
    /// Whether the sentence states the relation between its two mentions.
    label: bool,
}

fn label_sentence(session: &mut ToolSession, LabelArguments { extractor, id, label }: LabelArguments) -> Result<Json> {
    let text = format!("LABEL CANDIDATE $id FOR {} AS {label}", QuotedName(&extractor));
    session.run_statement(&text, json!({"id": id}), MAX_ROWS)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum EdgeOrigin {
    Prediction,
    Evidence,
}

#[derive(Deserialize, JsonSchema)]
struct ReviewArguments {
    /// The type of the edge.
    edge_type: String,
    /// The id or the name of the node at which the edge starts.
    source: String,
    /// The id or the name of the node at which the edge ends.
    target: String,
    /// Whether the edge came from predict_edges (prediction) or from find_evidence (evidence).
    origin: EdgeOrigin,
    /// True to accept the edge, and false to reject it.
    accept: bool,
}

fn review_edge(
    session: &mut ToolSession,
    ReviewArguments { edge_type, source, target, origin, accept }: ReviewArguments,
) -> Result<Json> {
    let edge = EdgeArguments { edge_type, source: Some(source), target: Some(target), limit: None };
    let keyword = if matches!(origin, EdgeOrigin::Prediction) { "PREDICT" } else { "EXTRACT" };
    let result = propose_edges(
        session,
        &edge,
        keyword,
        &format!("{} e {RETURN_ENDPOINTS}", if accept { "ACCEPT" } else { "REJECT" }),
    )?;
    if result["rows"] == json!([]) {
        Err(Error::query(format!("{keyword} does not propose that edge, so nothing changed")))
    } else {
        Ok(result)
    }
}
