//! Chooses a pattern's join order: runs a greedy search from each start, and keeps the cheapest plan.

use super::estimate::Estimates;
use super::index_selection::{IndexCandidate, PatternElement};
use super::operator::MAX_FOLD_COLUMNS;
use super::state::{DuplicateMode, LiveSlots, RequiredProperties};
use crate::logical::expr::Slot;
use crate::logical::operators::{MatchEdge, MatchPattern};

/// Only the `MAX_STARTS` most selective first steps are tried, and only `MAX_CANDIDATES` steps per iteration.
const MAX_STARTS: usize = 8;
const MAX_CANDIDATES: usize = 32;
/// For a pattern with more edges than this, only one first step is tried.
const MAX_MULTI_START_EDGES: usize = 24;

/// The per-row overhead and the cost of evaluating a condition, in units of one enumerated edge.
const ROW_COST: f64 = 4.0;
pub(super) const CONDITION_COST: f64 = 12.0;
/// Discounts a plan whose rows are already grouped by an output node, which makes folds and aggregates cheaper.
const GROUPED_COST_FACTOR: f64 = 0.7;
/// The cost of building a hash table for an unindexed seek, in scans.
const HASH_BUILD_SCANS: f64 = 10.0;
/// An intersection costs at most this multiple of the shorter adjacency list's length.
const MAX_INTERSECT_COST_FACTOR: f64 = 8.0;

/// Lower bounds on the selectivities of an expansion to a bound node and of an intersection.
const MIN_CONNECT_SELECTIVITY: f64 = 0.01;
const MIN_INTERSECT_SELECTIVITY: f64 = 0.05;

/// A variable-length edge is estimated with at least this degree, and at this length unless its range excludes it.
const MIN_PATH_DEGREE: f64 = 1.5;
const DEFAULT_PATH_LENGTH: u32 = 4;
const MAX_ESTIMATED_PATH_LENGTH: u32 = 16;

const MIN_ESTIMATED_ROWS: f64 = 0.5;
const MAX_ESTIMATED_ROWS: f64 = 1e30;

/// The index of a pattern edge, and the endpoint to expand it from: left (0) or right (1).
#[derive(Clone, Copy)]
pub(super) struct EdgeSide {
    pub edge: usize,
    pub side: usize,
}

#[derive(Clone, Copy)]
pub(super) enum JoinStep {
    Scan {
        node: usize,
    },
    Seek {
        node: usize,
        lookup: usize,
    },
    /// Binds a node, or an edge with its endpoints, from the candidate at this index in `Estimates::index_scans`.
    IndexScan(usize),
    /// Expands an edge from its left (0) or right (1) endpoint.
    Expand {
        edge: usize,
        side: usize,
    },
    /// Expands two edges to the same unbound node.
    Intersect([EdgeSide; 2]),
    /// Counts the pairs of two edges that are not read, but must be distinct.
    CountPairs([EdgeSide; 2]),
    Endpoints {
        edge: usize,
    },
}

#[derive(Clone)]
pub(super) struct PlannedStep {
    pub step: JoinStep,
    /// The indices of the conditions that can be evaluated after `step`.
    pub ready_conditions: Vec<usize>,
    /// The estimated output row count, before those conditions.
    pub rows: f64,
}

/// A prefix of a join order.
#[derive(Clone)]
pub(super) struct PartialPlan {
    pub bound_nodes: Vec<bool>,
    pub bound_edges: Vec<bool>,
    pub applied_conditions: Vec<bool>,
    pub steps: Vec<PlannedStep>,
    pub rows: f64,
    pub cost: f64,
}

pub(super) struct JoinOrderOptimizer<'a> {
    pub pattern: &'a MatchPattern,
    pub estimates: &'a Estimates<'a>,
    pub live: &'a LiveSlots,
    pub required: RequiredProperties,
    /// The slots that each condition reads.
    pub condition_slots: Vec<Vec<Slot>>,
}

impl JoinOrderOptimizer<'_> {
    /// Returns the empty plan for `rows` input rows, and the conditions that read only slots bound by earlier clauses.
    pub fn create_initial_plan(&self, rows: f64) -> (PartialPlan, Vec<usize>) {
        let mut plan = PartialPlan {
            bound_nodes: self.pattern.nodes.iter().map(|node| node.bound).collect(),
            bound_edges: vec![false; self.pattern.edges.len()],
            applied_conditions: vec![false; self.condition_slots.len()],
            steps: Vec::new(),
            rows,
            cost: 0.0,
        };
        let ready = self.take_ready_conditions(&mut plan);
        (plan, ready)
    }

    pub fn choose_plan(&self, start: PartialPlan) -> PartialPlan {
        let mut initial_plans: Vec<_> =
            self.enumerate_steps(&start, true).into_iter().map(|first| self.apply_step(&start, first)).collect();
        initial_plans.sort_by(|a, b| a.rows.total_cmp(&b.rows));
        initial_plans.truncate(if self.pattern.edges.len() > MAX_MULTI_START_EDGES { 1 } else { MAX_STARTS });
        let finished = initial_plans.into_iter().map(|mut plan| {
            loop {
                let candidates = self
                    .enumerate_steps(&plan, false)
                    .into_iter()
                    .take(MAX_CANDIDATES)
                    .map(|next| self.apply_step(&plan, next));
                let score = |candidate: &PartialPlan| candidate.cost + ROW_COST * candidate.rows;
                match candidates.min_by(|a, b| score(a).total_cmp(&score(b))) {
                    Some(best) => plan = best,
                    None => return plan,
                }
            }
        });
        finished.min_by(|a, b| self.estimate_total_cost(a).total_cmp(&self.estimate_total_cost(b))).unwrap_or(start)
    }

    fn estimate_total_cost(&self, finished: &PartialPlan) -> f64 {
        // A scan of a live node produces rows grouped by that node.
        let grouped = matches!(finished.steps[0].step, JoinStep::Scan { node } if self.live.contains(&self.pattern.nodes[node].slot));
        (finished.cost + finished.rows) * if grouped { GROUPED_COST_FACTOR } else { 1.0 }
    }

    fn is_slot_bound(&self, plan: &PartialPlan, slot: Slot) -> bool {
        let MatchPattern { nodes, edges, .. } = self.pattern;
        nodes.iter().zip(&plan.bound_nodes).all(|(node, done)| *done || node.slot != slot)
            && edges.iter().zip(&plan.bound_edges).all(|(edge, done)| *done || edge.bound || edge.slot != slot)
    }

    fn take_ready_conditions(&self, plan: &mut PartialPlan) -> Vec<usize> {
        let finished = plan.bound_nodes.iter().chain(&plan.bound_edges).all(|done| *done);
        let is_ready = |&condition: &usize| {
            !plan.applied_conditions[condition]
                && self.condition_slots[condition].iter().all(|&slot| self.is_slot_bound(plan, slot))
                && (finished || !self.pattern.conditions[condition].is_volatile())
        };
        let ready: Vec<_> = (0..self.condition_slots.len()).filter(is_ready).collect();
        ready.iter().for_each(|&condition| plan.applied_conditions[condition] = true);
        ready
    }

    fn can_expand(&self, plan: &PartialPlan, edge_index: usize, side: usize) -> bool {
        let MatchEdge { slot, endpoints, var_length, .. } = &self.pattern.edges[edge_index];
        let Some(var_length) = var_length else { return plan.bound_nodes[endpoints[side]] };
        let is_shortest =
            |edge: &MatchEdge| edge.var_length.as_ref().is_some_and(|var_length| var_length.shortest.is_some());
        let is_bound_by_search = |required_slot: Slot| {
            required_slot == self.pattern.nodes[endpoints[1 - side]].slot
                || self.pattern.edges.iter().any(|edge| edge.slot == required_slot && is_shortest(edge))
        };
        // A shortest path is chosen among the paths that satisfy its conditions, so their slots must be bound too.
        let conditions =
            self.condition_slots.iter().filter(|reads| var_length.shortest.is_some() && reads.contains(slot));
        plan.bound_nodes[endpoints[side]]
            && var_length.collect_read_slots().into_iter().all(|required_slot| self.is_slot_bound(plan, required_slot))
            && conditions
                .flatten()
                .all(|&required_slot| self.is_slot_bound(plan, required_slot) || is_bound_by_search(required_slot))
    }

    fn enumerate_steps(&self, plan: &PartialPlan, is_first_step: bool) -> Vec<JoinStep> {
        let MatchPattern { nodes, edges, .. } = self.pattern;
        let unbound_edges = || (0..edges.len()).filter(|&edge| !plan.bound_edges[edge]);
        if let Some(edge) = unbound_edges().find(|&edge| edges[edge].bound) {
            return vec![JoinStep::Endpoints { edge }];
        }
        let sides = unbound_edges().flat_map(|edge| [EdgeSide { edge, side: 0 }, EdgeSide { edge, side: 1 }]);
        let expansions: Vec<_> = sides.filter(|&EdgeSide { edge, side }| self.can_expand(plan, edge, side)).collect();
        let neighbor = |EdgeSide { edge, side }: EdgeSide| edges[edge].endpoints[1 - side];
        let mut steps = Vec::new();
        for &expansion in &expansions {
            let is_single_hop = |EdgeSide { edge, .. }: EdgeSide| edges[edge].var_length.is_none();
            let closes_cycle = |other: &&EdgeSide| {
                other.edge != expansion.edge && neighbor(**other) == neighbor(expansion) && is_single_hop(**other)
            };
            steps.push(match expansions.iter().find(closes_cycle) {
                Some(&other) if is_single_hop(expansion) && !plan.bound_nodes[neighbor(expansion)] => {
                    JoinStep::Intersect([expansion, other])
                }
                _ => JoinStep::Expand { edge: expansion.edge, side: expansion.side },
            });
        }
        if self.required.duplicates != DuplicateMode::Enumerated && expansions.len() <= MAX_STARTS {
            let pairs = expansions
                .iter()
                .flat_map(|&a| expansions.iter().filter(move |b| a.edge < b.edge).map(move |&b| [a, b]));
            steps.extend(pairs.filter(|&pair| self.can_count_pair(plan, pair)).map(JoinStep::CountPairs));
        }
        let no_expansion = steps.is_empty();
        for node in (0..nodes.len()).filter(|&node| !plan.bound_nodes[node]) {
            for (lookup_index, lookup) in self.estimates.lookups[node].iter().enumerate() {
                if !plan.applied_conditions[lookup.condition]
                    && lookup.value.collect_read_slots().into_iter().all(|slot| self.is_slot_bound(plan, slot))
                {
                    steps.push(JoinStep::Seek { node, lookup: lookup_index });
                }
            }
            steps.extend((no_expansion || is_first_step).then_some(JoinStep::Scan { node }));
        }
        for (position, IndexCandidate { element, scan, .. }) in self.estimates.index_scans.iter().enumerate() {
            let is_unbound = match *element {
                PatternElement::Node(node) => !plan.bound_nodes[node],
                PatternElement::Edge(edge) => !plan.bound_edges[edge],
            };
            let has_inputs = scan.collect_read_slots().into_iter().all(|slot| self.is_slot_bound(plan, slot));
            steps.extend(
                (is_unbound && has_inputs && (no_expansion || is_first_step)).then_some(JoinStep::IndexScan(position)),
            );
        }
        steps
    }

    fn can_count_pair(&self, plan: &PartialPlan, expansions: [EdgeSide; 2]) -> bool {
        let MatchPattern { nodes, edges, .. } = self.pattern;
        let [a, b] = expansions.map(|EdgeSide { edge, .. }| &edges[edge]);
        let neighbors = expansions.map(|EdgeSide { edge, side }| edges[edge].endpoints[1 - side]);
        if a.var_length.is_some()
            || b.var_length.is_some()
            || !a.edge_filter.may_overlap(&b.edge_filter)
            || neighbors[0] == neighbors[1]
        {
            return false;
        }
        let mut after = plan.clone();
        expansions.iter().for_each(|&EdgeSide { edge, .. }| after.bound_edges[edge] = true);
        neighbors
            .iter()
            .all(|&neighbor| !plan.bound_nodes[neighbor] && !self.is_slot_live(&after, nodes[neighbor].slot))
            && [a, b].iter().all(|edge| !self.is_slot_live(&after, edge.slot))
    }

    /// Returns the estimated edges per row from `side` to nodes with the other endpoint's labels.
    fn estimate_fanout(&self, edge_index: usize, side: usize) -> f64 {
        let edge = &self.pattern.edges[edge_index];
        let degree = self.estimates.edge_counts[edge_index] / self.estimates.node_counts[edge.endpoints[side]];
        let Some(var_length) = &edge.var_length else { return degree };
        let length =
            var_length.length.max.min(var_length.length.min.max(DEFAULT_PATH_LENGTH)).min(MAX_ESTIMATED_PATH_LENGTH);
        let paths = degree.max(MIN_PATH_DEGREE).powi(length as i32);
        if var_length.shortest.is_some() {
            paths.min(self.estimates.node_counts[edge.endpoints[1 - side]])
        } else {
            paths
        }
    }

    /// Whether a remaining step or condition, or a downstream operator, reads the node or edge in `slot`.
    fn is_slot_live(&self, plan: &PartialPlan, slot: Slot) -> bool {
        let MatchPattern { nodes, edges, .. } = self.pattern;
        let mut unbound_edges = edges.iter().zip(&plan.bound_edges).filter(|(_, done)| !**done).map(|(edge, _)| edge);
        let slot_edge = edges.iter().find(|edge| edge.slot == slot);
        self.live.contains(&slot)
            || self
                .condition_slots
                .iter()
                .zip(&plan.applied_conditions)
                .any(|(reads, done)| !done && reads.contains(&slot))
            || unbound_edges.any(|edge| {
                edge.endpoints.iter().any(|&endpoint| nodes[endpoint].slot == slot)
                    || edge
                        .var_length
                        .as_ref()
                        .is_some_and(|var_length| var_length.collect_read_slots().contains(&slot))
                    || slot_edge.is_some_and(|slot_edge| slot_edge.edge_filter.may_overlap(&edge.edge_filter))
            })
    }

    fn apply_step(&self, before: &PartialPlan, next: JoinStep) -> PartialPlan {
        let (MatchPattern { nodes, edges, .. }, node_counts) = (self.pattern, &self.estimates.node_counts);
        let mut plan = before.clone();
        let mut index_scan = None;
        let (fanout, row_cost) = match next {
            JoinStep::IndexScan(position) => {
                let candidate = index_scan.insert(&self.estimates.index_scans[position]);
                let entry_count = candidate.entry_count * candidate.selectivity;
                let mut fanout = entry_count;
                match candidate.element {
                    PatternElement::Node(node) => {
                        plan.bound_nodes[node] = true;
                        fanout *= (node_counts[node] / candidate.entry_count).min(1.0);
                    }
                    PatternElement::Edge(edge) => {
                        plan.bound_edges[edge] = true;
                        for endpoint in edges[edge].endpoints {
                            fanout /= if before.bound_nodes[endpoint] { node_counts[endpoint] } else { 1.0 };
                            plan.bound_nodes[endpoint] = true;
                        }
                    }
                }
                (fanout, ROW_COST * entry_count)
            }
            JoinStep::Scan { node } => {
                plan.bound_nodes[node] = true;
                (node_counts[node], node_counts[node])
            }
            JoinStep::Seek { node, lookup } => {
                let lookup = &self.estimates.lookups[node][lookup];
                plan.bound_nodes[node] = true;
                plan.applied_conditions[lookup.condition] = true;
                // Without an index it scans, or builds a hash table for many rows.
                plan.cost += if lookup.indexed { 0.0 } else { node_counts[node] * before.rows.min(HASH_BUILD_SCANS) };
                (lookup.rows, 2.0 * CONDITION_COST * lookup.rows)
            }
            JoinStep::Endpoints { edge } => {
                plan.bound_edges[edge] = true;
                edges[edge].endpoints.iter().for_each(|&endpoint| plan.bound_nodes[endpoint] = true);
                (1.0, 1.0)
            }
            JoinStep::Expand { edge, side } => {
                let (neighbor, fanout) = (edges[edge].endpoints[1 - side], self.estimate_fanout(edge, side));
                (plan.bound_edges[edge], plan.bound_nodes[neighbor]) = (true, true);
                let unread =
                    !self.is_slot_live(&plan, nodes[neighbor].slot) && !self.is_slot_live(&plan, edges[edge].slot);
                match &edges[edge].var_length {
                    Some(var_length) if before.bound_nodes[neighbor] && var_length.shortest.is_some() => {
                        (1.0, fanout.sqrt())
                    }
                    Some(_) if before.bound_nodes[neighbor] => (fanout / node_counts[neighbor], fanout),
                    None if before.bound_nodes[neighbor] => {
                        ((fanout / node_counts[neighbor]).clamp(MIN_CONNECT_SELECTIVITY, 1.0), ROW_COST)
                    }
                    None if unread && self.required.duplicates != DuplicateMode::Enumerated => (fanout.min(1.0), 0.0),
                    _ => (fanout, fanout),
                }
            }
            JoinStep::CountPairs(expansions) => {
                for EdgeSide { edge, side } in expansions {
                    (plan.bound_edges[edge], plan.bound_nodes[edges[edge].endpoints[1 - side]]) = (true, true);
                }
                let [a, b] = expansions.map(|EdgeSide { edge, side }| self.estimate_fanout(edge, side));
                ((a * b).min(1.0), ROW_COST)
            }
            JoinStep::Intersect(expansions) => {
                let [a, b] = expansions.map(|EdgeSide { edge, side }| self.estimate_fanout(edge, side));
                let neighbor = edges[expansions[0].edge].endpoints[1 - expansions[0].side];
                (
                    plan.bound_edges[expansions[0].edge],
                    plan.bound_edges[expansions[1].edge],
                    plan.bound_nodes[neighbor],
                ) = (true, true, true);
                let fanout = (a * b / node_counts[neighbor]).max(MIN_INTERSECT_SELECTIVITY * a.min(b));
                (fanout, a.max(b).min(MAX_INTERSECT_COST_FACTOR * a.min(b)))
            }
        };
        plan.cost += before.rows * (ROW_COST + row_cost);
        plan.rows = (before.rows * fanout).min(MAX_ESTIMATED_ROWS);
        let (rows, ready) = (plan.rows, self.take_ready_conditions(&mut plan));
        for &condition in &ready {
            plan.cost += plan.rows * CONDITION_COST;
            if !index_scan
                .is_some_and(|candidate| candidate.scan.iter_conditions().any(|used| used.condition == condition))
            {
                plan.rows *= self.estimates.selectivities[condition];
            }
        }
        plan.steps.push(PlannedStep { step: next, ready_conditions: ready, rows });
        if self.required.duplicates != DuplicateMode::Enumerated && !self.required.streaming {
            plan.rows = plan.rows.min(self.estimate_distinct_rows(&plan));
        }
        plan.rows = plan.rows.max(MIN_ESTIMATED_ROWS);
        plan
    }

    /// Returns an upper bound on the row count after duplicates are folded.
    fn estimate_distinct_rows(&self, plan: &PartialPlan) -> f64 {
        let MatchPattern { nodes, edges, .. } = self.pattern;
        let is_live = |slot, done: bool| done && self.is_slot_live(plan, slot);
        let live_nodes: Vec<_> =
            (0..nodes.len()).filter(|&node| is_live(nodes[node].slot, plan.bound_nodes[node])).collect();
        if live_nodes.len() > MAX_FOLD_COLUMNS
            || edges.iter().zip(&plan.bound_edges).any(|(edge, &done)| is_live(edge.slot, done))
        {
            return f64::INFINITY;
        }
        live_nodes.into_iter().map(|node| self.estimates.node_counts[node]).product()
    }
}
