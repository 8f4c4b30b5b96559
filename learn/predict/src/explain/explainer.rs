//! Describes nodes, edges and groups of nodes in words.

use crate::graph::{LinkQuery, Relation};
use crate::view::GraphView;

/// Access to the current graph, so that reasons use node names and cite no deleted edge.
pub trait LiveGraph {
    /// Returns the display name of `node`.
    fn get_node_name(&self, node: u32) -> String;
    /// Whether `relation` still leads from `head` to `tail`.
    fn has_edge(&self, head: u32, relation: Relation, tail: u32) -> bool;
    /// Returns the concatenated documents of `node`.
    fn get_node_text(&self, node: u32) -> String;
}

/// Describes the evidence for the predictions of one query.
pub(crate) struct Explainer<'a> {
    pub view: GraphView<'a>,
    pub query: LinkQuery,
    pub live_graph: &'a dyn LiveGraph,
}

impl Explainer<'_> {
    pub fn get_node_name(&self, node: u32) -> String {
        self.live_graph.get_node_name(node)
    }

    pub fn format_names(&self, first: u32, second: u32) -> String {
        format!("{} and {}", self.get_node_name(first), self.get_node_name(second))
    }

    /// Names the head and `tail`.
    pub fn format_pair(&self, tail: u32) -> String {
        self.format_names(self.query.head, tail)
    }

    /// Names the query's edge type, as a plural noun.
    pub fn format_edge_kind(&self) -> String {
        format!("{} edges", self.view.graph.get_edge_type(self.query.relation).name)
    }

    pub fn format_relation(&self, relation: Relation) -> String {
        let edge_type = self.view.graph.get_edge_type(relation);
        let (left, right) = match relation.is_backward() {
            _ if edge_type.undirected => ("-", "-"),
            true => ("<-", "-"),
            false => ("-", "->"),
        };
        format!("{left}{}{right}", edge_type.name)
    }

    /// Formats the edge from the head of `query` to `tail`, source first.
    pub fn format_edge(&self, LinkQuery { head, relation }: LinkQuery, tail: u32) -> String {
        let ends = if relation.is_backward() { [tail, head] } else { [head, tail] };
        let [source, target] = ends.map(|node| self.get_node_name(node));
        format!("{source} {} {target}", self.format_relation(Relation::forward(relation.edge_type_index())))
    }

    fn has_edge(&self, LinkQuery { head, relation }: LinkQuery, tail: u32) -> bool {
        self.view.graph.has_edge(head, relation, tail) && self.live_graph.has_edge(head, relation, tail)
    }

    /// Formats the edge from the head of `query` to `tail`, if it still exists.
    pub fn describe_edge(&self, query: LinkQuery, tail: u32) -> Option<String> {
        self.has_edge(query, tail).then(|| self.format_edge(query, tail))
    }

    /// Iterates over the positives of `query`, other than `excluded`, whose edge still exists.
    fn iter_live_positives(&self, query: LinkQuery, excluded: u32) -> impl Iterator<Item = u32> {
        let positives = self.view.graph.get_positives(query).iter().copied();
        positives.filter(move |&node| node != excluded && self.live_graph.has_edge(query.head, query.relation, node))
    }

    /// Describes that `member` is a positive of `group`, and how many of the others are positives of `other` too.
    pub fn describe_group(&self, group: LinkQuery, member: u32, other: LinkQuery) -> Option<String> {
        let edge = self.describe_edge(group, member)?;
        let peers = Vec::from_iter(self.iter_live_positives(group, member));
        let linked_count = peers.iter().filter(|&&peer| self.has_edge(other, peer)).count();
        let [hub, other] = [group.head, other.head].map(|node| self.get_node_name(node));
        let (peer_count, edge_kind) = (peers.len(), self.format_edge_kind());
        (linked_count > 1).then(|| {
            format!("{edge}; {linked_count} of the {peer_count} other nodes linked to {hub} in this way have {edge_kind} with {other}")
        })
    }

    pub fn describe_degrees(&self, tail: u32) -> String {
        let reverse = LinkQuery { head: tail, relation: self.view.graph.invert_relation(self.query.relation) };
        let [tail_count, head_count] = [(reverse, self.query.head), (self.query, tail)]
            .map(|(query, excluded)| self.iter_live_positives(query, excluded).count());
        let [tail, head] = [tail, self.query.head].map(|node| self.get_node_name(node));
        let edge_kind = self.format_edge_kind();
        let edge_kind = if tail_count == 1 { edge_kind.trim_end_matches('s') } else { &edge_kind };
        format!("{tail} has {tail_count} other {edge_kind}, and {head} has {head_count}")
    }
}
