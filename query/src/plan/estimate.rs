//! Estimates the cardinalities of a pattern's nodes and edges from the sizes of label sets and edge types.

use std::cmp::Reverse;

use roaring::RoaringBitmap;
use surmise_common::Result;
use surmise_storage::{Direction, ID_KEY, TypeId};

use super::index_selection::{IndexCandidate, PatternElement};
use super::selectivity::{NON_UNIQUE_MATCH_EXPONENT, estimate_selectivity};
use super::state::Planner;
use crate::datum::Datum;
use crate::logical::expr::{Expr, Labels, Slot, Symbol};
use crate::logical::operators::{MatchEdge, MatchPattern};
use crate::syntax::ast::{BinaryOperator, EdgeDirection};

/// The assumed length of a list that is not a constant.
const DEFAULT_LIST_LENGTH: f64 = 10.0;

/// The maximum number of edge types whose endpoints are compared with a pattern's labels.
const MAX_SAMPLED_TYPES: usize = 64;

/// A condition by which a node can be looked up.
pub(super) struct SeekCandidate<'a> {
    /// The index of the condition.
    pub condition: usize,
    pub key: Option<Symbol>,
    pub value: &'a Expr,
    pub is_list: bool,
    pub indexed: bool,
    /// The estimated number of matching nodes per input row.
    pub rows: f64,
}

pub(super) struct Estimates<'a> {
    /// For each pattern node, the number of nodes with its labels.
    pub node_counts: Vec<f64>,
    pub lookups: Vec<Vec<SeekCandidate<'a>>>,
    pub index_scans: Vec<IndexCandidate>,
    /// For each pattern edge, the number of edges between nodes with its endpoints' labels.
    pub edge_counts: Vec<f64>,
    /// For each condition, the fraction of rows that satisfy it.
    pub selectivities: Vec<f64>,
}

impl Planner<'_> {
    pub(super) fn estimate_pattern<'a>(&self, pattern: &'a MatchPattern) -> Result<Estimates<'a>> {
        let mut estimates = Estimates {
            node_counts: Vec::new(),
            lookups: Vec::new(),
            index_scans: self.find_index_candidates(pattern)?,
            edge_counts: pattern
                .edges
                .iter()
                .map(|edge| self.estimate_edge_count(pattern, edge))
                .collect::<Result<_>>()?,
            selectivities: pattern.conditions.iter().map(estimate_selectivity).collect(),
        };
        for node in &pattern.nodes {
            let node_count = self.estimate_node_count(&node.labels)?;
            let conditions = pattern.conditions.iter().enumerate();
            let lookups: Vec<_> = conditions
                .filter_map(|(index, condition)| self.find_seek_candidate(node.slot, node_count, index, condition))
                .collect();
            for lookup in &lookups {
                estimates.selectivities[lookup.condition] = (lookup.rows / node_count).min(1.0);
            }
            estimates.node_counts.push(node_count);
            estimates.lookups.push(lookups);
        }
        // A hash index serves a single equality faster.
        estimates.index_scans.retain(|IndexCandidate { element, scan, .. }| match (element, &scan.equalities[..]) {
            _ if !scan.bounds.is_empty() => true,
            (&PatternElement::Node(node), [equality]) => {
                !estimates.lookups[node].iter().any(|lookup| lookup.indexed && lookup.condition == equality.condition)
            }
            (_, equalities) => !equalities.is_empty(),
        });
        Ok(estimates)
    }

    fn get_symbol_name(&self, symbol: Symbol) -> &str {
        &self.tables.symbols[symbol].name
    }

    /// Sums `size` over each list of label alternatives, and returns the minimum sum, at most `total`.
    fn estimate_label_cardinality(
        &self,
        labels: &Labels,
        total: u64,
        size: impl Fn(&RoaringBitmap) -> u64,
    ) -> Result<f64> {
        let mut minimum = total;
        for alternatives in labels {
            let ids = alternatives
                .iter()
                .filter_map(|&label| self.graph.catalog().labels.get_id(self.get_symbol_name(label)));
            minimum = minimum.min(ids.map(|id| self.graph.nodes_with_label(id).map(&size)).sum::<Result<u64>>()?);
        }
        Ok(minimum as f64)
    }

    fn estimate_node_count(&self, labels: &Labels) -> Result<f64> {
        Ok(self.estimate_label_cardinality(labels, self.graph.next_node_id().into(), RoaringBitmap::len)?.max(1.0))
    }

    fn estimate_edge_count(&self, pattern: &MatchPattern, edge: &MatchEdge) -> Result<f64> {
        let catalog_types = &self.graph.catalog().types;
        let mut types: Vec<_> = match &edge.edge_filter.types[..] {
            [] => catalog_types.ids().collect(),
            types => types.iter().filter_map(|&name| catalog_types.get_id(self.get_symbol_name(name))).collect(),
        };
        let directions: &[Direction] = match edge.edge_filter.direction {
            EdgeDirection::Right => &[Direction::Outgoing],
            EdgeDirection::Left => &[Direction::Incoming],
            EdgeDirection::Either => &Direction::BOTH,
        };
        // The largest types stand for all of them.
        let count_edges = |types: &[TypeId]| types.iter().map(|&id| self.graph.edge_count(id)).sum::<u64>() as f64;
        let all_edge_count = count_edges(&types);
        if types.len() > MAX_SAMPLED_TYPES {
            types.select_nth_unstable_by_key(MAX_SAMPLED_TYPES, |&id| Reverse(self.graph.edge_count(id)));
            types.truncate(MAX_SAMPLED_TYPES);
        }
        let scale = all_edge_count / count_edges(&types).max(1.0);
        let mut total = 0.0;
        for type_id in types {
            for &direction in directions {
                let mut count = self.graph.edge_count(type_id) as f64;
                // The interior nodes of a variable-length path need not have the labels of its endpoints.
                for (endpoint, direction) in edge.endpoints.into_iter().zip([direction, direction.reversed()]) {
                    let labels = &pattern.nodes[endpoint].labels;
                    if !labels.is_empty() && edge.var_length.is_none() && count > 0.0 {
                        let endpoints = self.graph.nodes_with_edges(type_id, direction)?;
                        count *= self.estimate_label_cardinality(labels, endpoints.len(), |set| {
                            set.intersection_len(endpoints)
                        })? / endpoints.len() as f64;
                    }
                }
                total += count;
            }
        }
        Ok((total * scale).max(1.0))
    }

    fn find_seek_candidate<'a>(
        &self,
        slot: Slot,
        node_count: f64,
        index: usize,
        condition: &'a Expr,
    ) -> Option<SeekCandidate<'a>> {
        let (sides, is_list) = match condition {
            Expr::Binary(BinaryOperator::Equal, left, right) => (vec![(left, right), (right, left)], false),
            Expr::Binary(BinaryOperator::In, left, right) => (vec![(left, right)], true),
            _ => return None,
        };
        let is_node = |expr: &Expr| matches!(expr, Expr::Variable(found) if *found == slot);
        sides.into_iter().find_map(|(subject, value)| {
            let key = match &**subject {
                Expr::Property(base, key) if is_node(base) => Some(*key),
                Expr::Function(function, arguments) if function.name == "id" && is_node(&arguments[0]) => None,
                _ => return None,
            };
            let catalog = self.graph.catalog();
            let id = key.map_or(Some(ID_KEY), |key| catalog.keys.get_id(self.get_symbol_name(key)));
            let unique = id == Some(ID_KEY) || catalog.unique_keys.iter().any(|unique| Some(unique.1) == id);
            let values = match &**value {
                Expr::Constant(Datum::List(values)) if is_list => values.len() as f64,
                _ if is_list => DEFAULT_LIST_LENGTH,
                _ => 1.0,
            };
            let rows = values * if unique { 1.0 } else { node_count.powf(NON_UNIQUE_MATCH_EXPONENT) };
            let indexed = id.is_some_and(|id| catalog.indexed_keys.contains(&id));
            let usable = !value.is_volatile() && !value.collect_read_slots().contains(&slot);
            usable.then_some(SeekCandidate { condition: index, key, value, is_list, indexed, rows })
        })
    }
}
