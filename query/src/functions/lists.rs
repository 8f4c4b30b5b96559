//! Functions that sort, flatten and combine lists. They compare items as `ORDER BY` and `DISTINCT` do.

use std::collections::BTreeSet;

use surmise_common::Result;

use super::Arguments;
use crate::datum::collection::HasShape;
use crate::datum::{Datum, overflow_error};

impl<'a> Arguments<'a> {
    pub(super) fn get_list_at(&self, position: usize) -> Result<&'a [Datum]> {
        if let Datum::List(items) = &self.values[position] {
            Ok(items)
        } else {
            Err(self.type_error(position, "a list"))
        }
    }
}

pub(super) fn sort_list(arguments: Arguments<'_>) -> Result<Datum> {
    let mut items = arguments.get_list()?.to_vec();
    items.sort();
    Ok(items.into())
}

/// Returns the first occurrence of each of `items`.
fn collect_distinct<'a>(items: impl IntoIterator<Item = &'a Datum>) -> Datum {
    let mut seen = BTreeSet::new();
    items.into_iter().filter(|item| seen.insert(*item)).cloned().collect()
}

/// Returns the distinct items of all the list arguments.
pub(super) fn build_union(arguments: Arguments<'_>) -> Result<Datum> {
    let lists = (0..arguments.values.len()).map(|position| arguments.get_list_at(position));
    Ok(collect_distinct(lists.collect::<Result<Vec<_>>>()?.into_iter().flatten()))
}

/// Returns the distinct items of the first list whose membership in the second is `is_member`.
pub(super) fn filter_by_membership(arguments: Arguments<'_>, is_member: bool) -> Result<Datum> {
    let mut others: Vec<_> = arguments.get_list_at(1)?.iter().collect();
    others.sort_unstable();
    Ok(collect_distinct(arguments.get_list()?.iter().filter(|item| others.binary_search(item).is_ok() == is_member)))
}

/// The optional second argument is the number of levels to remove, or `true` for all of them.
pub(super) fn flatten_list(arguments: Arguments<'_>) -> Result<Datum> {
    fn append_items(items: &[Datum], depth: usize, output: &mut Vec<Datum>) {
        for item in items {
            match item {
                Datum::List(inner) if depth > 0 => append_items(inner, depth - 1, output),
                _ => output.push(item.clone()),
            }
        }
    }
    let depth = match arguments.values.get(1) {
        None | Some(Datum::Bool(false)) => 1,
        Some(Datum::Bool(true)) => usize::MAX,
        Some(_) => arguments.get_count(1)?,
    };
    // A list that shares its items can be exponentially large.
    let max_item_count = arguments.values[0].shape().element_count as usize;
    arguments.cx.execution_context().check_memory_available(2 * max_item_count * size_of::<Datum>())?;
    let mut output = Vec::new();
    append_items(arguments.get_list()?, depth, &mut output);
    Ok(output.into())
}

/// Returns the position of the second argument in the first, or -1.
pub(super) fn find_item(arguments: Arguments<'_>) -> Result<i64> {
    let position = arguments.get_list()?.iter().position(|item| item.equals(&arguments.values[1]) == Some(true));
    Ok(position.map_or(-1, |position| position as i64))
}

pub(super) fn iter_non_null<'a>(arguments: Arguments<'a>) -> Result<impl Iterator<Item = &'a Datum>> {
    Ok(arguments.get_list()?.iter().filter(|item| !item.is_null()))
}

pub(super) fn sum_list(arguments: Arguments<'_>) -> Result<Datum> {
    iter_non_null(arguments)?.try_fold(Datum::Int(0), |sum, item| match (&sum, item) {
        (Datum::Int(sum), Datum::Int(int)) => sum.checked_add(*int).map(Datum::Int).ok_or_else(overflow_error),
        _ => (sum.as_number().zip(item.as_number()).map(|(sum, number)| Datum::Float(sum + number)))
            .ok_or_else(|| item.make_type_error(&format!("{}()", arguments.name), "numbers")),
    })
}

pub(super) fn average_list(arguments: Arguments<'_>) -> Result<Datum> {
    let count = iter_non_null(arguments)?.count();
    Ok(sum_list(arguments)?.as_number().filter(|_| count > 0).map(|sum| sum / count as f64).into())
}
