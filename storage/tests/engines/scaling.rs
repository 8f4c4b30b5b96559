//! Costs are proportional to the data, however many labels, types, keys or aliases there are.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use surmise_common::{ExecutionContext, Result};
use surmise_storage::{Direction, Edge, Graph, TextWriter, Value};

use crate::{commit_change, for_each_engine, get_latest_graph};

thread_local! {
    static ALLOCATED_BYTES: Cell<usize> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: every call is forwarded unchanged to the system allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED_BYTES.set(ALLOCATED_BYTES.get() + layout.size());
        // SAFETY: the caller upholds the contract of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System.alloc` with `layout`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Returns the bytes that `operation` allocates on this thread, whether or not it frees them.
fn count_allocated_bytes(operation: impl FnOnce() -> Result<()>) -> usize {
    let bytes_before = ALLOCATED_BYTES.get();
    operation().unwrap();
    ALLOCATED_BYTES.get() - bytes_before
}

fn create_graph(node_count: u32) -> Graph {
    let mut graph = Graph::default();
    graph.create_nodes(node_count as usize, [], Vec::new(), &ExecutionContext::default()).unwrap();
    graph
}

#[test]
fn aliases_and_documents_of_one_node_allocate_linearly() {
    let [small_bytes, large_bytes] = [2000, 8000].map(|count| {
        let (mut graph, mut writer) = (create_graph(1), TextWriter::default());
        let bytes = count_allocated_bytes(|| {
            for index in 0..2 * count {
                let text = format!("text {}", index % count);
                assert_eq!(writer.add_alias(&mut graph, 0, &text)?, index < count);
                assert_eq!(writer.add_document(&mut graph, 0, &text, Some("source"))?, index < count);
            }
            writer.finish(&mut graph, &ExecutionContext::default())
        });
        assert!(graph.iter_node_aliases(0).unwrap().eq((0..count).map(|index| format!("text {index}"))));
        assert_eq!(graph.get_documents(0).unwrap().len(), count);
        bytes
    });
    assert!(large_bytes < 5 * small_bytes, "{small_bytes} bytes, then {large_bytes}");
}

#[test]
fn rare_keys_and_types_allocate_independently_of_node_count() {
    const ITEM_COUNT: u32 = 20_000;
    for node_stride in [1, 50] {
        let mut graph = create_graph(ITEM_COUNT * node_stride);
        let key_bytes = count_allocated_bytes(|| {
            (0..ITEM_COUNT).try_for_each(|index| {
                let key = graph.intern_key(&format!("k{}", index % 1000));
                graph.set_node_property(index * node_stride, key, Value::Int(1)).map(drop)
            })
        });
        let mut create_edge = |index: u32| {
            let type_id = graph.intern_type(&format!("T{}", index % 1000));
            Edge { type_id, source: index * node_stride, target: (ITEM_COUNT - 1 - index) * node_stride }
        };
        let edges: Vec<_> = (0..ITEM_COUNT).map(&mut create_edge).collect();
        let type_bytes = count_allocated_bytes(|| graph.create_edges(&edges, &ExecutionContext::default()).map(drop));
        assert!(key_bytes < 300 * ITEM_COUNT as usize, "{key_bytes} bytes for the values");
        assert!(type_bytes < 1000 * ITEM_COUNT as usize, "{type_bytes} bytes for the edges");
    }
}

#[test]
fn columns_of_any_density_read_back_after_reopening() {
    const NODE_COUNT: u32 = 6000;
    let strides = [1, 7, 12, 40, 700];
    let expected_value = |node: u32, stride: u32| match node % stride == stride / 2 && node > 100 {
        true => Value::List([Value::Int(node.into()), "text".into()].into()),
        false => Value::Null,
    };
    for_each_engine(|database| {
        let store = database.open();
        commit_change(&store, |graph| graph.create_nodes(NODE_COUNT as usize, [], Vec::new(), &Default::default()));
        for stride in strides {
            commit_change(&store, |graph| {
                let key = graph.intern_key(&stride.to_string());
                (0..NODE_COUNT)
                    .rev()
                    .try_for_each(|node| graph.set_node_property(node, key, expected_value(node, stride)).map(drop))
            });
        }
        drop(store);
        let store = database.open();
        let graph = get_latest_graph(&store);
        for stride in strides {
            let column = graph.node_column(graph.catalog().keys.get_id(&stride.to_string()).unwrap());
            for nodes in [Vec::from_iter(0..NODE_COUNT), Vec::from_iter(1000..1100), (0..NODE_COUNT).rev().collect()] {
                let expected: Vec<_> = nodes.iter().map(|&node| expected_value(node, stride)).collect();
                assert!(column.gather(&nodes).unwrap().into_iter().eq(&expected), "stride {stride}");
            }
            let expected_nodes = (0..NODE_COUNT).filter(|&node| !expected_value(node, stride).is_null());
            assert!(column.iter().unwrap().map(|(node, _)| node).eq(expected_nodes), "stride {stride}");
        }
    });
}

/// Compares the lookups by node with a probe of every label, key and type.
fn assert_lookups_match_probes(graph: &Graph, node: u32) {
    let catalog = graph.catalog();
    let labels = catalog.labels.ids().filter(|&label| graph.nodes_with_label(label).unwrap().contains(node));
    assert_eq!(graph.get_node_labels(node).unwrap(), Vec::from_iter(labels));
    let keys = catalog.keys.ids().filter(|&key| !graph.node_property(node, key).unwrap().is_null());
    assert!(graph.node_properties(node).unwrap().into_iter().map(|(key, _)| key).eq(keys));
    let lists = catalog.types.ids().flat_map(|type_id| Direction::BOTH.map(|way| graph.get_adjacency(type_id, way)));
    let edges: BTreeSet<_> = lists.flat_map(|adjacency| adjacency.get_list(node).unwrap().edges).copied().collect();
    assert_eq!(graph.get_incident_edges(node).unwrap(), Vec::from_iter(edges));
}

#[test]
fn lookups_by_node_are_correct_in_every_snapshot_and_probe_few_types() -> Result<()> {
    const NODE_COUNT: u32 = 500;
    let (mut graph, mut rng, mut snapshots) = (create_graph(NODE_COUNT), StdRng::seed_from_u64(3), Vec::new());
    for step in 0..6000 {
        let (node, name) = (rng.random_range(0..NODE_COUNT), rng.random_range(0..150).to_string());
        let (label, key, type_id) = (graph.intern_label(&name), graph.intern_key(&name), graph.intern_type(&name));
        let edge = Edge { type_id, source: node, target: rng.random_range(0..NODE_COUNT) };
        match rng.random_range(0..1000) {
            0..250 => drop(graph.set_label(node, label, true)?),
            250..500 => drop(graph.set_node_property(node, key, Value::Int(step))?),
            500..750 => drop(graph.create_edge(edge)?),
            750..900 => {
                graph
                    .get_node_labels(node)?
                    .into_iter()
                    .try_for_each(|label| graph.set_label(node, label, false).map(drop))?;
                graph.get_incident_edges(node)?.into_iter().try_for_each(|edge| graph.delete_edge(edge).map(drop))?;
            }
            900..990 => snapshots.push(graph.clone()),
            990..997 => graph = snapshots.last().cloned().unwrap_or(graph),
            _ => drop(graph.create_edges(&[edge; 1000], &ExecutionContext::default())?),
        }
        let snapshot = snapshots.get(rng.random_range(0..=snapshots.len())).unwrap_or(&graph);
        [snapshot, &graph].into_iter().for_each(|graph| assert_lookups_match_probes(graph, node));
    }
    (0..NODE_COUNT).for_each(|node| assert_lookups_match_probes(&graph, node));
    let count_candidates = |node| graph.find_candidate_types(node).unwrap().unwrap().count();
    assert!((0..NODE_COUNT).map(count_candidates).sum::<usize>() < 20 * NODE_COUNT as usize);
    Ok(())
}
