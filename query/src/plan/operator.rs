//! The physical plan: the planner's output and the executor's input.

use surmise_storage::{EntityKind, KeyId};

use crate::logical::expr::{EdgeFilter, Expr, Labels, Slot, Symbol};
use crate::logical::operators::{LimitOffset, NestedOperator, RowOperator, VarLengthSpec, WriteOperator};
use crate::logical::tables::Subquery;
use crate::syntax::ast::BinaryOperator;

/// The most columns that a fold can group by.
pub(super) const MAX_FOLD_COLUMNS: usize = 2;

#[derive(Default)]
pub(crate) struct Plan {
    pub operators: Vec<PlanNode>,
    /// Whether the last operator is a projection whose items can be evaluated independently during result output.
    pub has_late_projection: bool,
    pub subqueries: Vec<Subquery<PlanNode>>,
    /// For each subquery, an optional plan that evaluates it for all nodes in one pass.
    pub semi_joins: Vec<Option<SemiJoinPlan>>,
    /// For each subquery, an optional plan that evaluates it for a batch of rows.
    pub batch_counts: Vec<Option<BatchCountPlan>>,
    /// The maximum [`PlanNode::id`] plus one.
    pub operator_count: usize,
}

impl Plan {
    /// Returns the operators before the [late projection](Self::has_late_projection), and that projection's items.
    pub fn split_late_projection(&self) -> (&[PlanNode], &[(Slot, Expr)]) {
        match &self.operators[..] {
            [before @ .., PlanNode { physical: PhysicalOperator::Row(RowOperator::Project(items)), .. }]
                if self.has_late_projection =>
            {
                (before, items)
            }
            all => (all, &[]),
        }
    }
}

/// Computes the set of nodes that satisfy an `EXISTS` correlated only on the node in `slot`.
pub(crate) struct SemiJoinPlan {
    pub slot: Slot,
    pub operators: Vec<PlanNode>,
    /// The number of per-row evaluations that cost as much as this plan.
    pub break_even_rows: usize,
    /// Whether the estimated row count reaches `break_even_rows`, so that the plan runs at the first row.
    pub eager: bool,
}

/// Finds the matches of a subquery for a batch of rows, with each row's index in `row_index_slot`.
pub(crate) struct BatchCountPlan {
    pub row_index_slot: Slot,
    pub operators: Vec<PlanNode>,
}

/// The slots that a pattern operator reads, and those that it binds.
pub(crate) struct PatternSlots {
    pub reads: Vec<Slot>,
    pub binds: Vec<Slot>,
}

pub(crate) struct PlanNode {
    pub id: usize,
    pub physical: PhysicalOperator,
    /// The slots read downstream, in ascending order. All other columns are dropped.
    pub output_slots: Vec<Slot>,
    pub has_writes: bool,
    /// Whether the pipeline up to here runs in parallel. Only a fold or an aggregate can merge the threads' rows.
    pub parallel: bool,
}

pub(crate) enum PhysicalOperator {
    /// Drops the rows in which a node bound earlier is null or lacks the labels.
    Require {
        slot: Slot,
        labels: Labels,
    },
    Scan {
        slot: Slot,
        labels: Labels,
    },
    Seek(Seek),
    /// Binds a superset of the nodes or edges that satisfy its conditions, which later filters test again.
    IndexScan(IndexScan),
    IndexTop(Box<IndexTop>),
    Expand(Expand),
    /// A scan of `labels` fused with a count-only expansion, where the scanned node is not read either.
    CountAll {
        labels: Labels,
        expand: Expand,
    },
    /// A scan of `labels` fused with an expansion, in edge id order.
    ScanEdges {
        labels: Labels,
        expand: Expand,
    },
    /// Two count-only expansions that could match the same edge.
    CountPairs(Box<[Expand; 2]>),
    /// Binds `to` to each node that both expansions reach.
    Intersect {
        specs: [ExpandSpec; 2],
        to: Slot,
        labels: Labels,
    },
    /// Binds or checks the endpoints of an edge bound earlier.
    Endpoints {
        edge: Slot,
        edge_filter: EdgeFilter,
        endpoints: [ExpandTarget; 2],
        distinct_from: Vec<Slot>,
    },
    Traverse(Traverse),
    /// Merges duplicate rows of node ids, summing their multiplicities.
    Fold,
    Row(RowOperator),
    Write(WriteOperator),
    Nested(NestedOperator<PlanNode>),
}

/// Finds nodes by a property or, without a key, by `id()`.
pub(crate) struct Seek {
    pub slot: Slot,
    pub labels: Labels,
    pub key: Option<Symbol>,
    pub value: Expr,
    /// Whether `value` is a list of values.
    pub is_list: bool,
}

/// Reads a part of a range index.
#[derive(Clone)]
pub(crate) struct IndexScan {
    pub slot: Slot,
    pub entity: EntityKind,
    /// The labels required of a node.
    pub labels: Labels,
    pub index_id: u32,
    /// The conditions on the leading keys of the index, one `=` each.
    pub equalities: Vec<IndexCondition>,
    /// The conditions on the next key.
    pub bounds: Vec<IndexCondition>,
}

impl IndexScan {
    pub fn iter_conditions(&self) -> impl Iterator<Item = &IndexCondition> {
        self.equalities.iter().chain(&self.bounds)
    }

    pub fn collect_read_slots(&self) -> Vec<Slot> {
        self.iter_conditions().flat_map(|condition| condition.value.collect_read_slots()).collect()
    }
}

/// `element.key operator value`.
#[derive(Clone)]
pub(crate) struct IndexCondition {
    /// Its index in the pattern's conditions.
    pub condition: usize,
    pub key: Symbol,
    pub operator: BinaryOperator,
    pub value: Expr,
}

/// Matches a statement's first pattern in the order of an index, until the rows include all that the following
/// `ORDER BY ... LIMIT` can keep.
pub(crate) struct IndexTop {
    pub scan: IndexScan,
    /// The key after the equalities of `scan`, which is the first sort key.
    pub sort_key: KeyId,
    pub is_descending: bool,
    pub limit_offset: LimitOffset,
    /// Matches the rest of the pattern.
    pub body: Vec<PlanNode>,
}

/// An edge of a pattern, expanded from its bound endpoint.
pub(crate) struct ExpandSpec {
    pub from: Slot,
    pub edge_filter: EdgeFilter,
    pub edge: Slot,
    /// The edges, and lists of edges, that it must differ from.
    pub distinct_from: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub(crate) struct ExpandTarget {
    pub slot: Slot,
    /// Whether the slot is already bound, so that its value is checked instead of assigned.
    pub bound: bool,
}

pub(crate) struct Expand {
    pub spec: ExpandSpec,
    pub to: ExpandTarget,
    pub labels: Labels,
    /// The edge and the neighbor are not read, so each row's multiplicity is multiplied by the number of matches.
    pub count_only: bool,
}

/// An edge pattern of variable length.
pub(crate) struct Traverse {
    pub spec: ExpandSpec,
    pub to: ExpandTarget,
    pub labels: Labels,
    pub var_length: VarLengthSpec,
    /// Whether it runs from the pattern's right to its left.
    pub reversed: bool,
    /// Only the set of reached nodes is needed, not the paths or their count.
    pub reachability_only: bool,
    /// For shortest paths: the predicate that a candidate path must satisfy.
    pub condition: Option<Expr>,
}

impl PhysicalOperator {
    pub fn collect_pattern_slots(&self) -> PatternSlots {
        let (mut reads, mut binds) = (Vec::new(), Vec::new());
        let (specs, targets): (&[ExpandSpec], &[ExpandTarget]) = match self {
            Self::Require { slot, .. } => return PatternSlots { reads: vec![*slot], binds },
            Self::Scan { slot, .. } => return PatternSlots { reads, binds: vec![*slot] },
            Self::CountAll { .. } => return PatternSlots { reads, binds },
            Self::ScanEdges { expand, .. } => {
                return PatternSlots { reads, binds: vec![expand.spec.from, expand.spec.edge, expand.to.slot] };
            }
            Self::CountPairs(expands) => {
                let specs =
                    expands.iter().flat_map(|Expand { spec, .. }| spec.distinct_from.iter().chain([&spec.from]));
                return PatternSlots {
                    reads: specs.copied().filter(|&slot| slot != expands[0].spec.edge).collect(),
                    binds,
                };
            }
            Self::Seek(seek) => return PatternSlots { reads: seek.value.collect_read_slots(), binds: vec![seek.slot] },
            Self::IndexScan(scan) => return PatternSlots { reads: scan.collect_read_slots(), binds: vec![scan.slot] },
            Self::Row(RowOperator::Filter(condition)) => {
                return PatternSlots { reads: condition.collect_read_slots(), binds };
            }
            Self::Expand(Expand { spec, to, .. }) => (std::slice::from_ref(spec), std::slice::from_ref(to)),
            Self::Traverse(Traverse { spec, to, var_length, condition, .. }) => {
                reads.extend(
                    var_length
                        .collect_read_slots()
                        .into_iter()
                        .chain(condition.iter().flat_map(Expr::collect_read_slots)),
                );
                (std::slice::from_ref(spec), std::slice::from_ref(to))
            }
            Self::Intersect { specs, to, .. } => {
                binds.push(*to);
                (specs, &[])
            }
            Self::Endpoints { edge, endpoints, distinct_from, .. } => {
                reads.extend(distinct_from.iter().chain([edge]));
                (&[], endpoints)
            }
            Self::Fold | Self::IndexTop(_) | Self::Row(_) | Self::Write(_) | Self::Nested(_) => (&[], &[]),
        };
        for spec in specs {
            reads.extend(spec.distinct_from.iter().chain([&spec.from]));
            binds.push(spec.edge);
        }
        for target in targets {
            if target.bound { &mut reads } else { &mut binds }.push(target.slot);
        }
        reads.retain(|slot| !binds.contains(slot));
        PatternSlots { reads, binds }
    }
}
