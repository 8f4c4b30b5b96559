//! Nearest-neighbour search, with optional filters.

use surmise_common::{Error, Result, format_suggestion};
use surmise_query::datum::{Datum, Type};
use surmise_query::indexes::find_index;
use surmise_query::procedure::{Invocation, Procedure, WriteInvocation};
use surmise_storage::{EntityKind, RoaringBitmap, Value, VectorQuery};

use crate::entities::{ENTITIES, EntityNames, build_scored_row};

const OPTION_NAMES: [&str; 3] = ["among", "filter", "ef"];

pub(crate) fn declare_procedures() -> Vec<Procedure> {
    let declare_query = |EntityNames { entity, procedure_suffix, column }| {
        Procedure::new(&format!("db.index.vector.{procedure_suffix}"), move |call| query_index(call, entity))
            .with_input("index", Type::String)
            .with_input("count", Type::Int)
            .with_input("vector", Type::List)
            .with_optional_input("options", Type::Map)
            .with_outputs(&[column, ("score", Type::Float)])
    };
    let set_vector = Procedure::new_writing("db.create.setNodeVectorProperty", set_node_vector)
        .with_input("node", Type::Node)
        .with_input("key", Type::String)
        .with_input("vector", Type::List);
    ENTITIES.map(declare_query).into_iter().chain([set_vector]).collect()
}

fn to_vector(value: &Datum) -> Result<Vec<f64>> {
    value.to_vector().ok_or_else(|| Error::query("`vector` must be a list of numbers, but has an item of another type"))
}

/// Stores a vector rounded to single precision, which halves its size in the file.
fn set_node_vector(WriteInvocation { graph, arguments, counters, .. }: WriteInvocation) -> Result<Vec<Datum>> {
    if let [Datum::Node(node), Datum::String(key), vector @ Datum::List(_)] = arguments {
        let components = to_vector(vector)?.into_iter().map(|number| Value::Float((number as f32).into()));
        let key = graph.intern_key(key);
        graph.set_node_property(*node, key, Value::List(components.collect()))?;
        counters.properties_set += 1;
    }
    Ok(Vec::new())
}

fn query_index(call: &mut Invocation, entity: EntityKind) -> Result<()> {
    let [Datum::String(name), _, vector @ Datum::List(_), options] = call.arguments else { return Ok(()) };
    let (index, vector) = (find_index(call.graph, name, "VECTOR", entity)?, to_vector(vector)?);
    let (mut id_sets, mut beam_width) = (Vec::new(), None);
    // The options are not parsed as JSON, because they hold nodes and typed values.
    for (option, value) in if let Datum::Map(entries) = options { &entries[..] } else { &[] } {
        match (&**option, value) {
            ("among", Datum::List(items)) => id_sets.push(collect_ids(items, entity)?),
            ("filter", Datum::Map(entries)) => entries
                .iter()
                .try_for_each(|(key, value)| find_equal(call, entity, key, value).map(|ids| id_sets.push(ids)))?,
            ("ef", &Datum::Int(width @ 1..)) => beam_width = Some(width as usize),
            ("among", _) => return Err(value.make_type_error("option `among`", "a list")),
            ("filter", _) => return Err(value.make_type_error("option `filter`", "a map")),
            ("ef", _) => return Err(Error::query("option `ef` must be an integer of at least 1")),
            _ => {
                let (hint, names) = (format_suggestion(option, OPTION_NAMES), OPTION_NAMES.join(", "));
                return Err(Error::query(format!("unknown option `{option}`.{hint} The options are: {names}")));
            }
        }
    }
    let filter = id_sets.into_iter().reduce(|a, b| a & b);
    let query = VectorQuery {
        vector: &vector,
        count: call.get_count_argument(1, "count", 0)?,
        filter: filter.as_ref(),
        beam_width,
    };
    let matches = call.graph.search_vector_index(index, &query, call.context)?;
    call.emit_all(matches.into_iter().map(|found| build_scored_row(entity, found.id, found.score)))
}

fn collect_ids(items: &[Datum], entity: EntityKind) -> Result<RoaringBitmap> {
    let to_id = |item: &Datum| match (item, entity) {
        (Datum::Node(id), EntityKind::Node) | (Datum::Edge(id), EntityKind::Edge) => Ok(*id),
        _ => Err(item.make_type_error("option `among`", if entity == EntityKind::Node { "nodes" } else { "edges" })),
    };
    items.iter().filter(|item| !item.is_null()).map(to_id).collect()
}

/// Returns the nodes or edges whose property `key` equals `value`.
fn find_equal(call: &Invocation, entity: EntityKind, key: &str, value: &Datum) -> Result<RoaringBitmap> {
    let (value, mut ids) = (value.to_property(key)?, RoaringBitmap::new());
    match call.graph.catalog().keys.get_id(key) {
        Some(key) if entity == EntityKind::Node => ids.extend(call.graph.find_nodes(key, &value)?),
        Some(key) => call.graph.edge_column(key).for_each(call.context, |edge, stored| {
            ids.extend(stored.matches(&value).then_some(edge));
            Ok(())
        })?,
        None => call.context.emit_notice(&format!("the graph has no property `{key}`")),
    }
    Ok(ids)
}
