//! The procedures that merge nodes and edit aliases.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;
use surmise_common::{Result, parse_options};
use surmise_storage::{Edge, EdgeId, Graph, NodeId, TextWriter, Value as Stored};

use crate::datum::{Datum, Type};
use crate::decisions::RejectedPairs;
use crate::procedure::{Invocation, Procedure, WriteInvocation};

/// The properties by which articles mention a node.
const NAMING_KEYS: [&str; 2] = ["id", "name"];

pub(crate) fn declare_procedures() -> Vec<Procedure> {
    let declare_alias_edit = |name, body| {
        let procedure = Procedure::new_writing(name, body).with_input("node", Type::Node);
        procedure.with_input("alias", Type::String).with_outputs(&[("changed", Type::Bool)])
    };
    vec![
        Procedure::new("aliases", list_aliases).with_input("node", Type::Node).with_outputs(&[("alias", Type::String)]),
        declare_alias_edit("add_alias", add_alias),
        declare_alias_edit("remove_alias", remove_alias),
        Procedure::new_writing("apoc.refactor.mergeNodes", merge_nodes)
            .with_input("nodes", Type::List)
            .with_optional_input("options", Type::Map)
            .with_outputs(&[("node", Type::Node)]),
    ]
}

fn list_aliases(call: &mut Invocation) -> Result<()> {
    let Datum::Node(node) = call.arguments[0] else { return Ok(()) };
    call.emit_all(call.graph.iter_node_aliases(node)?.map(|alias| vec![alias.into()]))
}

fn add_alias(WriteInvocation { graph, context, arguments, .. }: WriteInvocation) -> Result<Vec<Datum>> {
    let [Datum::Node(node), Datum::String(alias)] = arguments else { return Ok(vec![false.into()]) };
    let mut writer = TextWriter::default();
    let is_added = !alias.trim().is_empty() && writer.add_alias(graph, *node, alias)?;
    writer.finish(graph, context).map(|()| vec![is_added.into()])
}

fn remove_alias(WriteInvocation { graph, arguments, .. }: WriteInvocation) -> Result<Vec<Datum>> {
    let [Datum::Node(node), Datum::String(alias)] = arguments else { return Ok(vec![false.into()]) };
    Ok(vec![graph.remove_alias(*node, alias)?.into()])
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MergeOptions {
    properties: ConflictPolicy,
    merge_rels: bool,
}

/// What a property becomes when two merged nodes or edges both have it.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ConflictPolicy {
    /// The first value.
    Discard,
    /// The last value.
    #[default]
    Overwrite,
    /// A list of the distinct values, if they differ.
    Combine,
}

impl ConflictPolicy {
    fn resolve_conflict(self, first: &Stored, second: &Stored) -> Stored {
        let to_items = |value: &Stored| match value.unpack_floats() {
            Stored::List(items) => items.to_vec(),
            scalar => vec![scalar],
        };
        match self {
            _ if first.is_null() => second.clone(),
            Self::Overwrite => second.clone(),
            Self::Combine if !first.matches(second) => {
                let (mut items, mut added) = (to_items(first), to_items(second));
                added.retain(|item| !items.iter().any(|existing| existing.matches(item)));
                items.append(&mut added);
                Stored::List(items.into())
            }
            _ => first.clone(),
        }
    }
}

/// Merges the nodes into the first, and deletes the others.
fn merge_nodes(mut call: WriteInvocation) -> Result<Vec<Datum>> {
    let options: MergeOptions = parse_options(call.arguments[1].to_options()?)?;
    let Datum::List(items) = &call.arguments[0] else { return Ok(vec![Datum::Null]) };
    let to_node = |item: &Datum| {
        if let Datum::Node(node) = *item { Ok(node) } else { Err(item.make_type_error("`nodes`", "nodes")) }
    };
    let nodes: Vec<_> = items.iter().filter(|item| !item.is_null()).map(to_node).try_collect()?;
    nodes.iter().try_for_each(|&node| call.graph.require_node(node))?;
    let Some(&survivor) = nodes.first() else { return Ok(vec![Datum::Null]) };
    for node in nodes.into_iter().unique().skip(1) {
        for edge in call.graph.get_incident_edges(node)? {
            call.context.check_cancelled()?;
            move_edge(&mut call, edge, node, survivor, &options)?;
        }
        move_rejections(call.graph, node, survivor)?;
        absorb_node(&mut call, node, survivor, options.properties)?;
    }
    Ok(vec![Datum::Node(survivor)])
}

/// Replaces `edge` by one that has `survivor` in place of `node`.
fn move_edge(
    call: &mut WriteInvocation,
    edge: EdgeId,
    node: NodeId,
    survivor: NodeId,
    options: &MergeOptions,
) -> Result<()> {
    let graph = &mut *call.graph;
    let Some(Edge { type_id, source, target }) = graph.get_edge(edge)? else { return Ok(()) };
    let [source, target] = [source, target].map(|endpoint| if endpoint == node { survivor } else { endpoint });
    let (moved, is_accepted) = (Edge { type_id, source, target }, graph.is_accepted(edge)?);
    let properties = graph.edge_properties(edge)?.into_iter().map(|(key, value)| (key, value.clone())).collect_vec();
    graph.delete_edge(edge)?;
    call.counters.edges_deleted += 1;
    // Accepted edges stay separate, because each has its own provenance.
    let mut parallel_edge = None;
    for &other in graph.find_edges(moved)?.iter().filter(|_| options.merge_rels && !is_accepted) {
        parallel_edge = parallel_edge.or((!graph.is_accepted(other)?).then_some(other));
    }
    call.counters.edges_created += u64::from(parallel_edge.is_none());
    let destination = parallel_edge.map_or_else(|| graph.create_edge(moved), Ok)?;
    for (key, value) in properties {
        let value = options.properties.resolve_conflict(graph.edge_property(destination, key)?, &value);
        graph.set_edge_property(destination, key, value)?;
    }
    if is_accepted { graph.mark_accepted(destination) } else { Ok(()) }
}

fn move_rejections(graph: &mut Graph, node: NodeId, survivor: NodeId) -> Result<()> {
    let snapshot = graph.clone();
    for (edge_type, pairs) in RejectedPairs::load_all(&snapshot)?.into_iter().into_group_map() {
        if pairs.as_flattened().contains(&node) {
            let move_pair = |pair: [NodeId; 2]| pair.map(|endpoint| if endpoint == node { survivor } else { endpoint });
            RejectedPairs::store(graph, edge_type, BTreeSet::from_iter(pairs.into_iter().map(move_pair)))?;
        }
    }
    Ok(())
}

/// Gives the labels, properties, documents and aliases of `node` to `survivor`, and deletes `node`.
fn absorb_node(call: &mut WriteInvocation, node: NodeId, survivor: NodeId, policy: ConflictPolicy) -> Result<()> {
    let (graph, mut writer) = (&mut *call.graph, TextWriter::default());
    let snapshot = graph.clone();
    // It is deleted first, so that its values do not violate a uniqueness constraint on `survivor`.
    call.counters.nodes_deleted += u64::from(graph.delete_node(node)?);
    for document in snapshot.get_documents(node)? {
        writer.add_document(graph, survivor, document.text, document.source)?;
    }
    for alias in snapshot.iter_node_aliases(node)? {
        writer.add_alias(graph, survivor, alias)?;
    }
    for (key, value) in snapshot.node_properties(node)? {
        let old_value = snapshot.node_property(survivor, key)?;
        let new_value = policy.resolve_conflict(old_value, value);
        if NAMING_KEYS.contains(&snapshot.catalog().keys.get_name(key)) {
            for name in [old_value, value].into_iter().filter(|name| **name != new_value).filter_map(Stored::as_str) {
                writer.add_alias(graph, survivor, name)?;
            }
        }
        call.counters.properties_set += u64::from(new_value != *old_value);
        graph.set_node_property(survivor, key, new_value)?;
    }
    for label in snapshot.get_node_labels(node)? {
        call.counters.labels_added += u64::from(graph.set_label(survivor, label, true)?);
    }
    writer.finish(graph, call.context)
}
