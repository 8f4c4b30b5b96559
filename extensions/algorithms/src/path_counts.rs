//! `dwpc`: the degree-weighted path count of Himmelstein and Baranzini.
//!
//! The weight of a simple path along a metapath is the product, over its edges, of both endpoints' degrees (in that
//! edge's type), raised to the power of minus `damping`.

use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_query::datum::{Datum, Type};
use surmise_query::lookup::resolve_name;
use surmise_query::procedure::{Invocation, Procedure};
use surmise_storage::{AdjacencyList, Direction, Graph, NodeId, RoaringBitmap, TypeId};

const DEFAULT_DAMPING: f64 = 0.4;
const MAX_STEPS: usize = 32;

pub(crate) fn declare_procedure() -> Procedure {
    Procedure::new("dwpc", compute_dwpc)
        .with_input("source", Type::Node)
        .with_input("target", Type::Node)
        .with_input("types", Type::List)
        .with_optional_input("damping", Type::Number)
        .with_outputs(&[("target", Type::Node), ("paths", Type::Int), ("dwpc", Type::Float)])
}

/// `'T>'` follows outgoing edges, `'<T'` incoming edges, and `'T'` both.
#[derive(Clone, Copy)]
struct MetapathStep {
    type_id: TypeId,
    direction: Option<Direction>,
}

impl MetapathStep {
    fn parse(graph: &Graph, step: &Datum) -> Result<Self> {
        let text = step.as_str().ok_or_else(|| step.make_type_error("`types`", "strings"))?;
        let (name, direction) = match (text.strip_prefix('<'), text.strip_suffix('>')) {
            (Some(name), _) => (name, Some(Direction::Incoming)),
            (_, Some(name)) => (name, Some(Direction::Outgoing)),
            _ => (text, None),
        };
        Ok(Self { type_id: resolve_name(&graph.catalog().types, "edge type", name)?, direction })
    }

    fn to_reversed(self) -> Self {
        Self { direction: self.direction.map(Direction::reversed), ..self }
    }

    fn get_adjacency_lists(self, graph: &Graph, node: NodeId) -> Result<[AdjacencyList<'_>; 2]> {
        let row = |direction| match self.direction {
            Some(step_direction) if step_direction != direction => Ok(AdjacencyList::default()),
            _ => graph.get_adjacency(self.type_id, direction).get_list(node),
        };
        Ok([row(Direction::Outgoing)?, row(Direction::Incoming)?])
    }

    fn get_degree(self, graph: &Graph, node: NodeId) -> Result<f64> {
        self.get_adjacency_lists(graph, node).map(|[outgoing, incoming]| (outgoing.len() + incoming.len()) as f64)
    }
}

#[derive(Default)]
struct PathTotals {
    path_count: i64,
    weight: f64,
}

struct DwpcTraversal<'a> {
    graph: &'a Graph,
    context: &'a ExecutionContext,
    steps: Vec<MetapathStep>,
    damping: f64,
    /// For each step, the nodes from which the remaining steps can reach the target. Empty if there is no target.
    reaches_target: Vec<RoaringBitmap>,
    path: Vec<NodeId>,
    totals_by_target: FxHashMap<NodeId, PathTotals>,
}

impl DwpcTraversal<'_> {
    fn restrict_to_target(&mut self, target: NodeId) -> Result<()> {
        self.totals_by_target.insert(target, PathTotals::default());
        self.reaches_target = vec![RoaringBitmap::from([target])];
        for step in self.steps[1..].iter().rev() {
            let mut predecessors = RoaringBitmap::new();
            for node in &self.reaches_target[0] {
                self.context.check_cancelled()?;
                step.to_reversed()
                    .get_adjacency_lists(self.graph, node)?
                    .iter()
                    .for_each(|row| predecessors.extend(row.neighbours));
            }
            self.reaches_target.insert(0, predecessors);
        }
        Ok(())
    }

    /// Extends the current path from `node`. `degree_product` is the product of the degrees along the path so far.
    fn visit_node(&mut self, node: NodeId, degree_product: f64) -> Result<()> {
        let depth = self.path.len();
        let Some(&step) = self.steps.get(depth) else {
            let totals = self.totals_by_target.entry(node).or_default();
            totals.path_count += 1;
            totals.weight += degree_product.powf(-self.damping);
            return Ok(());
        };
        self.context.check_cancelled()?;
        self.path.push(node);
        let degree_product = degree_product * step.get_degree(self.graph, node)?;
        for &next in step.get_adjacency_lists(self.graph, node)?.iter().flat_map(|row| row.neighbours) {
            if self.reaches_target.get(depth).is_none_or(|reaches_target| reaches_target.contains(next))
                && !self.path.contains(&next)
            {
                self.visit_node(next, degree_product * step.to_reversed().get_degree(self.graph, next)?)?;
            }
        }
        self.path.pop();
        Ok(())
    }
}

/// If `target` is null, emits a row for every node that a path reaches, by descending weight.
fn compute_dwpc(call: &mut Invocation) -> Result<()> {
    let [Datum::Node(source), target, Datum::List(steps), damping] = call.arguments else { return Ok(()) };
    if !(1..=MAX_STEPS).contains(&steps.len()) {
        return Err(Error::query(format!("`types` must list from 1 to {MAX_STEPS} edge types")));
    }
    let mut traversal = DwpcTraversal {
        graph: call.graph,
        context: call.context,
        steps: steps.iter().map(|step| MetapathStep::parse(call.graph, step)).collect::<Result<_>>()?,
        damping: damping.as_number().unwrap_or(DEFAULT_DAMPING),
        reaches_target: Vec::new(),
        path: Vec::new(),
        totals_by_target: FxHashMap::default(),
    };
    if let Datum::Node(target) = target {
        traversal.restrict_to_target(*target)?;
    }
    traversal.visit_node(*source, 1.0)?;
    let mut totals_by_target: Vec<_> = traversal.totals_by_target.into_iter().collect();
    totals_by_target.sort_unstable_by(|a, b| b.1.weight.total_cmp(&a.1.weight).then(a.0.cmp(&b.0)));
    call.emit_all(
        totals_by_target
            .into_iter()
            .map(|(node, totals)| vec![Datum::Node(node), Datum::Int(totals.path_count), Datum::Float(totals.weight)]),
    )
}
