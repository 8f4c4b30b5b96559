//! The logical plan: a list of operators that each map rows to rows. The planner expands each [`MatchPattern`].

use std::ops::Range;
use std::sync::Arc;

use super::expr::{EdgeFilter, Expr, Labels, Slot, Symbol};
use crate::procedure::Procedure;
use crate::proposal::{EdgeClause, ProposeClause};
use crate::syntax::ast::{LengthRange, ShortestPathMode, SortKey};

#[derive(Clone)]
pub(crate) enum LogicalOperator {
    Match(MatchPattern),
    Nested(NestedOperator<LogicalOperator>),
    Row(RowOperator),
    Write(WriteOperator),
}

/// The patterns of one `MATCH`, in which no edge may be used twice.
#[derive(Clone, Default)]
pub(crate) struct MatchPattern {
    pub nodes: Vec<MatchNode>,
    pub edges: Vec<MatchEdge>,
    pub conditions: Vec<Expr>,
}

#[derive(Clone)]
pub(crate) struct MatchNode {
    pub slot: Slot,
    pub labels: Labels,
    /// Whether an earlier clause binds it.
    pub bound: bool,
}

#[derive(Clone)]
pub(crate) struct MatchEdge {
    pub slot: Slot,
    pub bound: bool,
    /// The indices in `MatchPattern::nodes` of its left and right nodes.
    pub endpoints: [usize; 2],
    pub edge_filter: EdgeFilter,
    pub var_length: Option<VarLengthSpec>,
}

/// The length range and predicates of a variable-length edge pattern.
#[derive(Clone)]
pub(crate) struct VarLengthSpec {
    pub length: LengthRange,
    pub shortest: Option<ShortestPathMode>,
    /// The predicates on each edge, each with the slot that holds the edge during its evaluation.
    pub edge_predicates: Vec<(Slot, Expr)>,
    /// The predicates on each node after the first, likewise.
    pub node_predicates: Vec<(Slot, Expr)>,
    /// The body of a quantified path pattern. `length` still counts edges, and the predicates above are not used.
    pub repetition: Option<Box<Repetition>>,
}

/// One iteration of a quantified path pattern.
#[derive(Clone)]
pub(crate) struct Repetition {
    pub edge_filters: Vec<EdgeFilter>,
    /// The slots of its nodes and edges, alternating.
    pub slots: Range<Slot>,
    pub conditions: Vec<Expr>,
}

impl VarLengthSpec {
    pub fn collect_read_slots(&self) -> Vec<Slot> {
        let predicates = self.edge_predicates.iter().chain(&self.node_predicates);
        let repeated = self.repetition.as_deref().into_iter().flat_map(|Repetition { slots, conditions, .. }| {
            conditions.iter().flat_map(Expr::collect_read_slots).filter(|slot| !slots.contains(slot))
        });
        predicates
            .flat_map(|(item, predicate)| predicate.collect_read_slots().into_iter().filter(move |slot| slot != item))
            .chain(repeated)
            .collect()
    }
}

/// An operator with correlated subplans, which can read the outer row.
#[derive(Clone)]
pub(crate) struct NestedOperator<T> {
    pub kind: NestedKind,
    /// Only a union has more than one.
    pub bodies: Vec<Vec<T>>,
    /// Slots from this one on are bound inside `bodies`.
    pub first_slot: Slot,
}

#[derive(Clone)]
pub(crate) enum NestedKind {
    /// Also keeps the rows without a match. The body runs on whole batches, with row indices in `row_index_slot`.
    Optional {
        row_index_slot: Slot,
    },
    /// Runs the bodies once per row. If `unit`, the input rows pass through unchanged.
    Call {
        unit: bool,
        optional: bool,
        batching: Option<Box<TransactionBatching>>,
    },
    Merge {
        create: Vec<CreateItem>,
        on_create: Vec<UpdateItem>,
        on_match: Vec<UpdateItem>,
    },
}

/// `IN TRANSACTIONS`.
#[derive(Clone)]
pub(crate) struct TransactionBatching {
    pub row_count: Expr,
    pub on_error: crate::syntax::ast::OnError,
    pub status_slot: Option<Slot>,
}

/// A read-only operator that needs no planning.
#[derive(Clone)]
pub(crate) enum RowOperator {
    Filter(Expr),
    Project(Vec<(Slot, Expr)>),
    Unwind(Slot, Expr),
    Aggregate(Aggregation),
    Distinct(Vec<Slot>),
    /// The limit is that of the following [`RowOperator::LimitOffset`], and enables a top-k sort.
    Sort(Vec<SortKey<Expr>>, LimitOffset),
    LimitOffset(LimitOffset),
    Call(ProcedureInvocation),
    LoadCsv {
        /// The row's slot, then those reserved for its [fields](super::tables::BindingTables::csv_field_names).
        slots: Range<Slot>,
        path: Expr,
        separator: Option<u8>,
    },
    Propose(Box<ProposeOperator>),
}

#[derive(Clone)]
pub(crate) struct LimitOffset {
    pub skip: Option<Expr>,
    pub limit: Option<Expr>,
}

#[derive(Clone, Default)]
pub(crate) struct Aggregation {
    pub keys: Vec<(Slot, Expr)>,
    pub aggregates: Vec<Aggregate>,
}

#[derive(Clone)]
pub(crate) struct Aggregate {
    pub slot: Slot,
    pub kind: AggregateKind,
    pub distinct: bool,
    /// Empty for `count(*)`. A percentile has two.
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AggregateKind {
    Count,
    Sum,
    Average,
    Min,
    Max,
    Collect,
    SampleStdDev,
    PopulationStdDev,
    ContinuousPercentile,
    DiscretePercentile,
}

impl AggregateKind {
    pub const BY_NAME: [(&str, Self); 10] = [
        ("count", Self::Count),
        ("sum", Self::Sum),
        ("avg", Self::Average),
        ("min", Self::Min),
        ("max", Self::Max),
        ("collect", Self::Collect),
        ("stdev", Self::SampleStdDev),
        ("stdevp", Self::PopulationStdDev),
        ("percentilecont", Self::ContinuousPercentile),
        ("percentiledisc", Self::DiscretePercentile),
    ];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::BY_NAME.iter().find(|(candidate, _)| *candidate == name).map(|(_, kind)| *kind)
    }

    pub fn name(self) -> &'static str {
        Self::BY_NAME[self as usize].0
    }
}

#[derive(Clone)]
pub(crate) struct ProcedureInvocation {
    pub procedure: Arc<Procedure>,
    pub arguments: Vec<Expr>,
    /// Each slot, with the index of the procedure output that it receives.
    pub yields: Vec<YieldedOutput>,
}

/// `PREDICT` or `EXTRACT`.
#[derive(Clone)]
pub(crate) struct ProposeOperator {
    pub definition: EdgeClause,
    pub clause: ProposeClause,
    /// The source and the target, each with the condition that reads only that node.
    pub endpoints: [(MatchNode, Option<Expr>); 2],
    pub edge: Slot,
    pub text: Option<Expr>,
    pub filter: Option<Expr>,
    pub top: Option<Expr>,
    /// The `SKIP` and `LIMIT` that count its rows.
    pub limit: Option<LimitOffset>,
}

#[derive(Clone)]
pub(crate) enum WriteOperator {
    Create(Vec<CreateItem>),
    Update(Vec<UpdateItem>),
    Delete {
        detach: bool,
        targets: Vec<Expr>,
    },
    Decide {
        decision: crate::syntax::ast::Decision,
        edge: Expr,
    },
    /// A procedure that writes. It yields one row for each input row.
    Call(ProcedureInvocation),
}

#[derive(Clone)]
pub(crate) struct CreateItem {
    pub slot: Slot,
    pub element: NewElement,
    pub properties: Option<Expr>,
}

#[derive(Clone)]
pub(crate) enum NewElement {
    Node { labels: Vec<WrittenName> },
    Edge { edge_type: WrittenName, source: Slot, target: Slot },
}

/// A label or an edge type in a clause that writes.
#[derive(Clone)]
pub(crate) enum WrittenName {
    Static(Symbol),
    /// An expression that gives a name or a list of names.
    Dynamic(Expr),
}

impl WrittenName {
    fn collect_read_slots(&self) -> Vec<Slot> {
        if let Self::Dynamic(names) = self { names.collect_read_slots() } else { Vec::new() }
    }
}

#[derive(Clone)]
pub(crate) enum UpdateItem {
    Property { target: Expr, key: Expr, value: Expr },
    Properties { target: Expr, map: Expr, replace: bool },
    Labels { target: Expr, labels: Vec<WrittenName>, add: bool },
}

impl CreateItem {
    pub fn collect_read_slots(&self) -> Vec<Slot> {
        let mut slots = self.properties.as_ref().map(Expr::collect_read_slots).unwrap_or_default();
        match &self.element {
            NewElement::Node { labels } => slots.extend(labels.iter().flat_map(WrittenName::collect_read_slots)),
            NewElement::Edge { edge_type, source, target } => {
                slots.extend(edge_type.collect_read_slots().into_iter().chain([*source, *target]))
            }
        }
        slots
    }
}

impl UpdateItem {
    pub fn collect_read_slots(&self) -> Vec<Slot> {
        match self {
            Self::Property { target, key, value } => {
                [target.collect_read_slots(), key.collect_read_slots(), value.collect_read_slots()].concat()
            }
            Self::Properties { target, map, .. } => [target.collect_read_slots(), map.collect_read_slots()].concat(),
            Self::Labels { target, labels, .. } => {
                labels.iter().flat_map(WrittenName::collect_read_slots).chain(target.collect_read_slots()).collect()
            }
        }
    }
}

impl RowOperator {
    pub fn collect_expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Filter(expr) | Self::Unwind(_, expr) | Self::LoadCsv { path: expr, .. } => vec![expr],
            Self::Project(items) => items.iter().map(|(_, expr)| expr).collect(),
            Self::Aggregate(Aggregation { keys, aggregates }) => {
                let arguments = aggregates.iter().flat_map(|aggregate| &aggregate.arguments);
                keys.iter().map(|(_, key)| key).chain(arguments).collect()
            }
            Self::Distinct(_) | Self::LimitOffset(_) => Vec::new(),
            Self::Sort(keys, _) => keys.iter().map(|key| &key.expr).collect(),
            Self::Call(call) => call.arguments.iter().collect(),
            Self::Propose(propose) => {
                [&propose.text, &propose.filter, &propose.endpoints[0].1, &propose.endpoints[1].1]
                    .into_iter()
                    .flatten()
                    .collect()
            }
        }
    }
}

impl LogicalOperator {
    /// Returns every slot that this operator or its subplans read, including those that it defines.
    pub fn collect_read_slots(&self) -> Vec<Slot> {
        match self {
            Self::Match(MatchPattern { nodes, edges, conditions }) => {
                let mut slots: Vec<_> = conditions.iter().flat_map(Expr::collect_read_slots).collect();
                slots.extend(nodes.iter().filter(|node| node.bound).map(|node| node.slot));
                slots.extend(edges.iter().filter(|edge| edge.bound).map(|edge| edge.slot));
                slots
                    .extend(edges.iter().flat_map(|edge| &edge.var_length).flat_map(VarLengthSpec::collect_read_slots));
                slots
            }
            Self::Nested(nested) => {
                let mut slots: Vec<_> = nested.bodies.iter().flatten().flat_map(Self::collect_read_slots).collect();
                if let NestedKind::Merge { create, on_create, on_match } = &nested.kind {
                    slots.extend(create.iter().flat_map(CreateItem::collect_read_slots));
                    slots.extend(on_create.iter().chain(on_match).flat_map(UpdateItem::collect_read_slots));
                }
                slots
            }
            Self::Row(RowOperator::Distinct(slots)) => slots.clone(),
            Self::Row(operator) => {
                let mut slots: Vec<_> =
                    operator.collect_expressions().into_iter().flat_map(Expr::collect_read_slots).collect();
                if let RowOperator::Propose(propose) = operator {
                    slots.extend(propose.endpoints.iter().map(|(node, _)| node.slot));
                }
                slots
            }
            Self::Write(WriteOperator::Create(items)) => {
                items.iter().flat_map(CreateItem::collect_read_slots).collect()
            }
            Self::Write(WriteOperator::Update(updates)) => {
                updates.iter().flat_map(UpdateItem::collect_read_slots).collect()
            }
            Self::Write(WriteOperator::Delete { targets, .. }) => {
                targets.iter().flat_map(Expr::collect_read_slots).collect()
            }
            Self::Write(WriteOperator::Decide { edge, .. }) => edge.collect_read_slots(),
            Self::Write(WriteOperator::Call(call)) => {
                call.arguments.iter().flat_map(Expr::collect_read_slots).collect()
            }
        }
    }

    /// Whether this operator assigns `slot`.
    pub fn defines_slot(&self, slot: Slot) -> bool {
        let assigns_slot = |items: &[(Slot, Expr)]| items.iter().any(|item| item.0 == slot);
        let is_unbound_match = |node: &MatchNode| node.slot == slot && !node.bound;
        match self {
            Self::Match(MatchPattern { nodes, edges, .. }) => {
                nodes.iter().any(is_unbound_match) || edges.iter().any(|edge| edge.slot == slot && !edge.bound)
            }
            Self::Nested(nested) => {
                slot >= nested.first_slot && nested.bodies.iter().flatten().any(|s| s.defines_slot(slot))
            }
            Self::Row(RowOperator::Project(items)) => assigns_slot(items),
            Self::Row(RowOperator::Unwind(defined, _)) => *defined == slot,
            Self::Row(RowOperator::LoadCsv { slots, .. }) => slots.contains(&slot),
            Self::Row(RowOperator::Aggregate(Aggregation { keys, aggregates })) => {
                assigns_slot(keys) || aggregates.iter().any(|aggregate| aggregate.slot == slot)
            }
            Self::Row(RowOperator::Call(call)) | Self::Write(WriteOperator::Call(call)) => {
                call.yields.iter().any(|yielded| yielded.slot == slot)
            }
            Self::Row(RowOperator::Propose(propose)) => {
                propose.edge == slot || propose.endpoints.iter().any(|endpoint| is_unbound_match(&endpoint.0))
            }
            Self::Write(WriteOperator::Create(items)) => items.iter().any(|item| item.slot == slot),
            Self::Row(_) | Self::Write(_) => false,
        }
    }

    /// Whether a read-only operator is nondeterministic.
    pub fn is_volatile(&self) -> bool {
        match self {
            Self::Match(MatchPattern { edges, conditions, .. }) => {
                let predicates =
                    edges.iter().flat_map(|edge| &edge.var_length).flat_map(|var_length| &var_length.edge_predicates);
                let repetitions = edges.iter().filter_map(|edge| edge.var_length.as_ref()?.repetition.as_ref());
                let repeated = repetitions.flat_map(|repetition| &repetition.conditions);
                conditions
                    .iter()
                    .chain(repeated)
                    .chain(predicates.map(|(_, predicate)| predicate))
                    .any(Expr::is_volatile)
            }
            Self::Nested(nested) => nested.bodies.iter().flatten().any(Self::is_volatile),
            Self::Row(operator) => operator.collect_expressions().into_iter().any(Expr::is_volatile),
            Self::Write(_) => false,
        }
    }

    pub fn has_writes(&self) -> bool {
        match self {
            Self::Write(_) | Self::Nested(NestedOperator { kind: NestedKind::Merge { .. }, .. }) => true,
            Self::Nested(nested) => nested.bodies.iter().flatten().any(Self::has_writes),
            Self::Match(_) | Self::Row(_) => false,
        }
    }
}

/// A procedure output that fills `slot`.
#[derive(Clone)]
pub(crate) struct YieldedOutput {
    pub slot: Slot,
    pub output_index: usize,
}
