//! Resolves the ids in an input file to nodes.

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use surmise_common::{Error, Result, format_suggestion};
use surmise_query::lookup::find_nodes_by_id;
use surmise_storage::{Graph, ID_KEY, LabelId, NodeId};

use super::id_spaces::IdSpaceFilter;

/// Resolves ids among the nodes with one label, or among all nodes, and caches the results.
pub(crate) struct NodeIdResolver {
    pub label: Option<LabelId>,
    id_space: Option<IdSpaceFilter>,
    /// Short ids are stored inline, which avoids a second cache miss per lookup.
    cache: FxHashMap<CompactString, NodeId>,
    /// The nodes whose ids have leading or trailing whitespace, keyed by trimmed id. Built on the first failed lookup.
    padded_ids: Option<FxHashMap<CompactString, Vec<NodeId>>>,
    /// Computing a suggestion scans every id, so only the first unresolved id gets one.
    has_suggested: bool,
}

impl NodeIdResolver {
    /// Fails if `label` is not in the catalog.
    pub fn new(graph: &Graph, label: Option<&str>) -> Result<Self> {
        let labels = &graph.catalog().labels;
        let label = label.map(|name| {
            labels.get_id(name).ok_or_else(|| {
                let hint = format_suggestion(name, labels.iter());
                Error::query(format!("unknown label `{name}`.{hint} Import its nodes first"))
            })
        });
        Ok(Self::with_scope(label.transpose()?, None))
    }

    pub fn with_scope(label: Option<LabelId>, id_space: Option<IdSpaceFilter>) -> Self {
        Self { label, id_space, cache: FxHashMap::default(), padded_ids: None, has_suggested: false }
    }

    /// Returns the unique node with `id` or, failing that, with an id that differs only in surrounding whitespace.
    #[inline]
    pub fn resolve_id(&mut self, graph: &Graph, id: &str) -> Result<NodeId> {
        self.find_node(graph, id)?.ok_or_else(|| self.make_not_found_error(graph, id))
    }

    /// Like [`Self::resolve_id`], but returns `None` if there is no such node.
    #[inline]
    pub fn find_node(&mut self, graph: &Graph, id: &str) -> Result<Option<NodeId>> {
        match self.cache.get(id) {
            Some(&node) => Ok(Some(node)),
            None => self.find_uncached(graph, id),
        }
    }

    /// Makes `id` resolve to `node`, which may not be in the graph yet.
    pub fn insert(&mut self, id: &str, node: NodeId) {
        self.cache.insert(id.into(), node);
    }

    fn find_uncached(&mut self, graph: &Graph, id: &str) -> Result<Option<NodeId>> {
        if graph.next_node_id() == 0 {
            return Ok(None);
        }
        let members = self.label.map(|label| graph.nodes_with_label(label)).transpose()?;
        let is_member = |node: &NodeId| members.is_none_or(|members| members.contains(*node));
        let mut nodes = find_nodes_by_id(graph, id)?;
        if !nodes.iter().any(is_member) {
            nodes = find_nodes_by_id(graph, id.trim())?;
            nodes.extend(self.get_padded_ids(graph)?.get(id.trim()).into_iter().flatten());
        }
        nodes.retain(is_member);
        if let Some(id_space) = &self.id_space {
            id_space.retain_endpoints(graph, &mut nodes)?;
        }
        match nodes[..] {
            [] => Ok(None),
            [node] => {
                self.insert(id, node);
                Ok(Some(node))
            }
            _ => Err(Error::data(format!(
                "{} {}nodes have the id {id:?}. Make ids unique, or name labels as in IMPORT EDGES (:A)-[:T]->(:B)",
                nodes.len(),
                self.format_label(graph)
            ))),
        }
    }

    fn format_label(&self, graph: &Graph) -> String {
        self.label.map(|label| format!(":{} ", graph.catalog().labels.get_name(label))).unwrap_or_default()
    }

    pub fn make_not_found_error(&mut self, graph: &Graph, id: &str) -> Error {
        let find_similar_id = || {
            let members = self.label.map(|label| graph.nodes_with_label(label)).transpose().ok()?;
            let normalized_id: String = normalize_id(id).collect();
            let mut others =
                iter_node_ids(graph).ok()?.filter(|(node, _)| members.is_none_or(|members| members.contains(*node)));
            others.find(|&(_, other)| other != id && normalize_id(other).eq(normalized_id.chars()))
        };
        let hint = match (!self.has_suggested).then(find_similar_id).flatten() {
            Some((_, other)) => format!("Did you mean {other:?}? Ids are case-sensitive"),
            None => "Import that node first".to_owned(),
        };
        self.has_suggested = true;
        let id_space = self.id_space.as_ref().map(IdSpaceFilter::describe).unwrap_or_default();
        Error::data(format!("no {}node{id_space} has the id {id:?}. {hint}", self.format_label(graph)))
    }

    fn get_padded_ids(&mut self, graph: &Graph) -> Result<&FxHashMap<CompactString, Vec<NodeId>>> {
        if self.padded_ids.is_none() {
            let ids = iter_node_ids(graph)?;
            let padded_ids = self.padded_ids.insert(FxHashMap::default());
            for (node, id) in ids.filter(|(_, id)| id.trim().len() < id.len()) {
                padded_ids.entry(id.trim().into()).or_default().push(node);
            }
        }
        Ok(self.padded_ids.get_or_insert_default())
    }
}

fn iter_node_ids(graph: &Graph) -> Result<impl Iterator<Item = (NodeId, &str)>> {
    Ok(graph.node_column(ID_KEY).iter()?.filter_map(|(node, id)| Some((node, id.as_str()?))))
}

fn normalize_id(id: &str) -> impl Iterator<Item = char> {
    id.trim().chars().flat_map(char::to_lowercase)
}
