//! `schema()`, `db.labels()` and the other procedures that describe a database's contents.

use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};
use surmise_storage::{
    EntityKind, Graph, IndexDefinition, IndexKind, KeyId, NameInterner, NodeGroup, NodeGroups, RoaringBitmap, TypeId,
};

use crate::datum::{Datum, Type};
use crate::procedure::{Invocation, Procedure};

pub(super) fn declare_procedures() -> Vec<Procedure> {
    vec![
        Procedure::new("schema", describe_schema).with_outputs(&[
            ("kind", Type::String),
            ("name", Type::String),
            ("source", Type::String),
            ("target", Type::String),
            ("count", Type::Int),
            ("properties", Type::List),
        ]),
        Procedure::new("documents", list_documents)
            .with_input("node", Type::Node)
            .with_outputs(&[("text", Type::String), ("source", Type::String)]),
        Procedure::new("db.labels", |call| {
            let graph = call.graph;
            list_used_names(call, &graph.catalog().labels, |label| Ok(graph.nodes_with_label(label)?.len()))
        })
        .with_outputs(&[("label", Type::String)]),
        Procedure::new("db.relationshipTypes", |call| {
            let graph = call.graph;
            list_used_names(call, &graph.catalog().types, |type_id| Ok(graph.edge_count(type_id)))
        })
        .with_outputs(&[("relationshipType", Type::String)]),
        Procedure::new("db.propertyKeys", |call| {
            let graph = call.graph;
            list_used_names(call, &graph.catalog().keys, |key| {
                let (node_count, edge_count) = graph.count_key_uses(key);
                Ok(node_count + edge_count)
            })
        })
        .with_outputs(&[("propertyKey", Type::String)]),
    ]
}

/// Emits, in ascending order, the names for whose id `count_uses` is positive.
fn list_used_names(call: &mut Invocation, names: &NameInterner, count_uses: impl Fn(u32) -> Result<u64>) -> Result<()> {
    let mut used_names = Vec::new();
    for id in names.ids() {
        call.context.check_cancelled()?;
        used_names.extend((count_uses(id)? > 0).then(|| names.get_name(id)));
    }
    used_names.sort_unstable();
    call.emit_all(used_names.into_iter().map(|name| vec![name.into()]))
}

fn describe_schema(call: &mut Invocation) -> Result<()> {
    let (graph, catalog, context) = (call.graph, call.graph.catalog(), call.context);
    let label = |group: NodeGroup| Datum::from(group.map(|label| catalog.labels.get_name(label)));
    let list_names = |keys: &[KeyId]| Datum::from_iter(keys.iter().map(|&key| catalog.keys.get_name(key)));
    let row = |kind: &str, name: Datum, [source, target]: [NodeGroup; 2], count: Option<u64>, keys: Datum| {
        vec![kind.into(), name, label(source), label(target), count.into(), keys]
    };
    let (metagraph, groups) = (graph.get_metagraph(context)?, NodeGroups::new(graph, context)?);
    let usage = KeyUsage::new(graph, &groups, context)?;
    let mut is_open = true;
    // Rows are sorted in sections, so that the query can end or be cancelled between them.
    let mut emit_section = |mut rows: Vec<Vec<Datum>>| -> Result<bool> {
        context.check_cancelled()?;
        rows.sort();
        for row in rows {
            is_open = is_open && (call.emit)(row)?;
        }
        Ok(is_open)
    };

    let describe_group = |&group: &NodeGroup| {
        let keys = list_names(usage.by_group.get(&group).map_or(&[], Vec::as_slice));
        Ok(row("node", label(group), [None; 2], Some(groups.get_members(group)?.len()), keys))
    };
    emit_section(metagraph.node_weights().map(describe_group).collect::<Result<_>>()?)?;

    let edges: Vec<_> = metagraph.edge_references().collect();
    let mut edges_by_type: Vec<_> = edges.chunk_by(|a, b| a.weight().type_id == b.weight().type_id).collect();
    edges_by_type.sort_by_key(|edges| catalog.types.get_name(edges[0].weight().type_id));
    for edges in edges_by_type {
        let type_id = edges[0].weight().type_id;
        let name = Datum::from(catalog.types.get_name(type_id));
        let keys = list_names(usage.by_type.get(&type_id).map_or(&[], Vec::as_slice));
        let rows = edges.iter().map(|edge| {
            let endpoint_groups = [metagraph[edge.source()], metagraph[edge.target()]];
            row("edge", name.clone(), endpoint_groups, Some(edge.weight().count), keys.clone())
        });
        if !emit_section(rows.collect())? {
            return Ok(());
        }
    }

    let describe_index = |&key: &KeyId| row("index", Datum::Null, [None; 2], None, list_names(&[key]));
    let is_hashed = |index: &&IndexDefinition| {
        (index.kind, index.entity, index.keys.len()) == (IndexKind::Range, EntityKind::Node, 1)
    };
    let describe_definition =
        |index: &IndexDefinition| row("index", Datum::Null, [None; 2], None, list_names(&index.keys));
    let definitions = catalog.indexes.iter().filter(|index| !is_hashed(index)).map(describe_definition);
    emit_section(catalog.indexed_keys.iter().map(describe_index).chain(definitions).collect())?;
    let constraints = catalog
        .unique_keys
        .iter()
        .map(|&(label_id, key)| row("constraint", label(Some(label_id)), [None; 2], None, list_names(&[key])));
    emit_section(constraints.collect()).map(drop)
}

/// The property keys that occur on the nodes of each label and on the edges of each type, in ascending order.
#[derive(Default)]
struct KeyUsage {
    by_group: FxHashMap<NodeGroup, Vec<KeyId>>,
    by_type: FxHashMap<TypeId, Vec<KeyId>>,
}

impl KeyUsage {
    fn new(graph: &Graph, groups: &NodeGroups, context: &ExecutionContext) -> Result<Self> {
        let (all_nodes, all_types) = (graph.node_ids()?, graph.catalog().types.ids());
        let edge_count: u64 = all_types.clone().map(|type_id| graph.edge_count(type_id)).sum();
        let mut usage = Self::default();
        for key in graph.catalog().keys.ids() {
            context.check_cancelled()?;
            // A column that has a value for every node or edge need not be read.
            let (node_uses, edge_uses) = graph.count_key_uses(key);
            let (mut nodes, mut types) = (RoaringBitmap::new(), RoaringBitmap::new());
            if node_uses == all_nodes.len() {
                nodes.clone_from(all_nodes);
            } else {
                graph.node_column(key).for_each(context, |node, _| {
                    nodes.insert(node);
                    Ok(())
                })?;
            }
            if edge_uses == edge_count && edge_count > 0 {
                types.extend(all_types.clone());
            } else {
                graph.edge_column(key).for_each(context, |edge, _| {
                    types.extend(graph.get_edge(edge)?.map(|edge| edge.type_id));
                    Ok(())
                })?;
            }
            groups
                .find_groups(&nodes)?
                .into_iter()
                .for_each(|group| usage.by_group.entry(group).or_default().push(key));
            types.iter().for_each(|type_id| usage.by_type.entry(type_id).or_default().push(key));
        }
        Ok(usage)
    }
}

fn list_documents(call: &mut Invocation) -> Result<()> {
    let Datum::Node(node) = call.arguments[0] else { return Ok(()) };
    let documents = call.graph.get_documents(node)?;
    call.emit_all(
        documents.iter().map(|document| vec![document.text.into(), document.source.map_or(Datum::Null, Datum::from)]),
    )
}
