//! The functions that label expressions and quantified path patterns are bound to. Statements cannot name them.

use std::sync::Arc;

use surmise_common::{Error, Result};

use super::{Arguments, Body, Function};
use crate::datum::{Datum, Type};

const fn declare_function(name: &'static str, result: Type, body: fn(Arguments<'_>) -> Result<Datum>) -> Function {
    Function { name, arity: 1..=3, first_types: &[], result, body: Body::General(body) }
}

pub(crate) static HAS_LABEL: Function =
    declare_function("hasLabel", Type::Bool, |a| Ok((!get_names(&a)?.is_empty()).into()));
pub(crate) static HAS_ALL_LABELS: Function = declare_function("hasAllLabels", Type::Bool, |a| test_labels(a, false));
pub(crate) static HAS_ANY_LABEL: Function = declare_function("hasAnyLabel", Type::Bool, |a| test_labels(a, true));
/// `(path, position, edge_count)`: the element at `position` of each repetition of a pattern with `edge_count` edges.
pub(crate) static COLLECT_GROUP: Function = declare_function("group", Type::List, collect_group);

/// Returns the labels of a node, or the type of an edge.
fn get_names<'a>(arguments: &Arguments<'a>) -> Result<Vec<&'a str>> {
    match (&arguments.values[0], arguments.cx.get_edge_parts(&arguments.values[0])?) {
        (Datum::Node(node), _) => arguments.cx.get_label_names(*node),
        (_, Some(edge)) => Ok(vec![edge.edge_type]),
        (other, None) => Err(other.make_type_error("a label test", "a node or an edge")),
    }
}

/// Returns the names that the `value` of a dynamic label gives.
pub(crate) fn to_dynamic_names(value: &Datum) -> Result<Vec<Arc<str>>> {
    let to_name = |item: &Datum| match item {
        Datum::String(name) if name.is_empty() => Err(Error::query("a dynamic label or type cannot be empty")),
        Datum::String(name) => Ok(name.clone()),
        _ => Err(item.make_type_error("a dynamic label or type", "a string or a list of strings")),
    };
    if let Datum::List(items) = value { items.iter().map(to_name).collect() } else { Ok(vec![to_name(value)?]) }
}

fn test_labels(arguments: Arguments<'_>, matches_any: bool) -> Result<Datum> {
    let (actual, expected) = (get_names(&arguments)?, to_dynamic_names(&arguments.values[1])?);
    let is_present = |name: &Arc<str>| actual.contains(&&**name);
    Ok(if matches_any { expected.iter().any(is_present) } else { expected.iter().all(is_present) }.into())
}

fn collect_group(arguments: Arguments<'_>) -> Result<Datum> {
    let (ids, position, stride) = (arguments.get_path()?, arguments.get_count(1)?, 2 * arguments.get_count(2)?);
    let to_element = if position % 2 == 0 { Datum::Node } else { Datum::Edge };
    Ok((0..ids.len() / stride).map(|repetition| to_element(ids[repetition * stride + position])).collect())
}
