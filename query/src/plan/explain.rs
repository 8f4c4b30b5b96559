//! Formats plans for `EXPLAIN` and `PROFILE`.

use itertools::Itertools;

use super::operator::{ExpandSpec, ExpandTarget, IndexCondition, IndexScan, PhysicalOperator, Plan, PlanNode};
use crate::datum::Datum;
use crate::logical::expr::{EdgeFilter, Expr, Labels, Slot, Symbol};
use crate::logical::operators::{Aggregate, LimitOffset, NestedKind, NewElement, RowOperator, WriteOperator};
use crate::logical::tables::BindingTables;
use crate::syntax::ast::{BinaryOperator, EdgeDirection, LengthRange, SortKey, UnaryOperator};
use crate::value::{QuotedName, Value};

/// A longer list literal is shown as its length.
const MAX_LITERAL_ITEMS: usize = 5;

pub(crate) struct PlanLine {
    /// The id of the operator. `None` for a heading.
    pub id: Option<usize>,
    /// Indented by nesting depth.
    pub name: String,
    pub details: String,
}

/// Returns one line per operator in execution order, followed by the subqueries.
pub(crate) fn explain_plan(plan: &Plan, tables: &BindingTables) -> Vec<PlanLine> {
    let (formatter, mut lines) = (PlanFormatter(tables), Vec::new());
    formatter.format_operators(&plan.operators, 0, &mut lines);
    for (index, subquery) in plan.subqueries.iter().enumerate() {
        lines.push(PlanLine { id: None, name: "Subquery".into(), details: format!("{index}: {:?}", subquery.kind) });
        formatter.format_operators(&subquery.body, 1, &mut lines);
        if let Some(semi_join) = &plan.semi_joins[index] {
            let rows = if semi_join.eager { 0 } else { semi_join.break_even_rows };
            let details = format!("{index}: for all nodes at once, from {rows} rows on");
            lines.push(PlanLine { id: None, name: "Subquery".into(), details });
            formatter.format_operators(&semi_join.operators, 1, &mut lines);
        }
        if let Some(batch_count) = &plan.batch_counts[index] {
            lines.push(PlanLine {
                id: None,
                name: "Subquery".into(),
                details: format!("{index}: for many rows at once"),
            });
            formatter.format_operators(&batch_count.operators, 1, &mut lines);
        }
    }
    lines
}

struct PlanFormatter<'a>(&'a BindingTables);

impl PlanFormatter<'_> {
    fn format_operators(&self, operators: &[PlanNode], depth: usize, lines: &mut Vec<PlanLine>) {
        for PlanNode { id, physical, parallel, .. } in operators {
            let (name, mut details) = self.format_operator(physical);
            if *parallel {
                details += if details.is_empty() { "in parallel" } else { ", in parallel" };
            }
            lines.push(PlanLine { id: Some(*id), name: "  ".repeat(depth) + name, details });
            match physical {
                PhysicalOperator::Nested(nested) => {
                    nested.bodies.iter().for_each(|body| self.format_operators(body, depth + 1, lines))
                }
                PhysicalOperator::IndexTop(top) => self.format_operators(&top.body, depth + 1, lines),
                _ => {}
            }
        }
    }

    fn format_index_scan(&self, scan: &IndexScan) -> String {
        let format_condition = |IndexCondition { key, operator, value, .. }: &IndexCondition| {
            format!("{} {} {}", self.format_symbol(*key), operator.to_symbol(), self.format_expr(value))
        };
        let conditions = scan.iter_conditions().map(format_condition).join(", ");
        format!("{}{}{conditions}", self.format_slot(scan.slot), if conditions.is_empty() { "" } else { " by " })
    }

    fn format_operator(&self, physical: &PhysicalOperator) -> (&'static str, String) {
        match physical {
            PhysicalOperator::Require { slot, labels } => ("Require", self.format_node(*slot, labels)),
            PhysicalOperator::Scan { slot, labels } => ("Scan", self.format_node(*slot, labels)),
            PhysicalOperator::Seek(seek) => {
                let key = seek.key.map_or("id()".into(), |key| self.format_symbol(key));
                let (node, comparison) =
                    (self.format_node(seek.slot, &seek.labels), if seek.is_list { "IN" } else { "=" });
                ("Seek", format!("{node} by {key} {comparison} {}", self.format_expr(&seek.value)))
            }
            PhysicalOperator::IndexScan(scan) => ("IndexScan", self.format_index_scan(scan)),
            PhysicalOperator::IndexTop(top) => ("IndexTop", self.format_index_scan(&top.scan)),
            PhysicalOperator::Expand(expand) => {
                let name = if expand.count_only {
                    "CountEdges"
                } else if expand.to.bound {
                    "Connect"
                } else {
                    "Expand"
                };
                (name, self.format_expand_spec(&expand.spec, None, expand.to.slot, &expand.labels))
            }
            PhysicalOperator::CountAll { expand, .. } => {
                ("CountAll", self.format_expand_spec(&expand.spec, None, expand.to.slot, &expand.labels))
            }
            PhysicalOperator::ScanEdges { expand, .. } => {
                ("ScanEdges", self.format_expand_spec(&expand.spec, None, expand.to.slot, &expand.labels))
            }
            PhysicalOperator::CountPairs(expands) => (
                "CountPairs",
                expands
                    .iter()
                    .map(|expand| self.format_expand_spec(&expand.spec, None, expand.to.slot, &expand.labels))
                    .join(", "),
            ),
            PhysicalOperator::Intersect { specs, to, labels } => {
                ("Intersect", specs.iter().map(|spec| self.format_expand_spec(spec, None, *to, labels)).join(", "))
            }
            PhysicalOperator::Endpoints { edge_filter, endpoints: [ExpandTarget { slot: from, .. }, to], .. } => (
                "Ends",
                format!(
                    "({}){}({})",
                    self.format_slot(*from),
                    self.format_edge_filter(edge_filter, None),
                    self.format_slot(to.slot)
                ),
            ),
            PhysicalOperator::Traverse(traverse) => {
                let shortest = traverse.var_length.shortest.is_some();
                let name = if shortest {
                    "ShortestPaths"
                } else if traverse.var_length.repetition.is_some() {
                    "Repeat"
                } else if traverse.reachability_only {
                    "Reach"
                } else {
                    "Paths"
                };
                (
                    name,
                    self.format_expand_spec(
                        &traverse.spec,
                        Some(traverse.var_length.length),
                        traverse.to.slot,
                        &traverse.labels,
                    ),
                )
            }
            PhysicalOperator::Fold => ("Fold", String::new()),
            PhysicalOperator::Row(expand) => self.format_row_operator(expand),
            PhysicalOperator::Write(WriteOperator::Create(items)) => {
                let nodes = items.iter().filter(|item| matches!(item.element, NewElement::Node { .. })).count();
                ("Create", format!("nodes: {nodes}, edges: {}", items.len() - nodes))
            }
            PhysicalOperator::Write(WriteOperator::Update(updates)) => ("Set", format!("changes: {}", updates.len())),
            PhysicalOperator::Write(WriteOperator::Delete { targets, .. }) => {
                ("Delete", self.format_expr_list(targets))
            }
            PhysicalOperator::Write(WriteOperator::Decide { decision, edge }) => {
                (decision.clause_name(), self.format_expr(edge))
            }
            PhysicalOperator::Write(WriteOperator::Call(call)) => {
                self.format_row_operator(&RowOperator::Call(call.clone()))
            }
            PhysicalOperator::Nested(nested) => {
                let name = match nested.kind {
                    NestedKind::Optional { .. } => "Optional",
                    NestedKind::Call { .. } if nested.bodies.len() > 1 => "Union",
                    NestedKind::Call { .. } => "ForEachRow",
                    NestedKind::Merge { .. } => "Merge",
                };
                (name, String::new())
            }
        }
    }

    fn format_row_operator(&self, operator: &RowOperator) -> (&'static str, String) {
        let values = |items: &[(Slot, Expr)]| items.iter().map(|(_, value)| self.format_expr(value)).join(", ");
        match operator {
            RowOperator::Filter(condition) => ("Filter", self.format_expr(condition)),
            RowOperator::Project(items) => ("Project", values(items)),
            RowOperator::Unwind(slot, list) => {
                ("Unwind", format!("{} AS {}", self.format_expr(list), self.format_slot(*slot)))
            }
            RowOperator::Aggregate(aggregation) => {
                let aggregates =
                    aggregation.aggregates.iter().map(|aggregate| self.format_aggregate(aggregate)).join(", ");
                let by = if aggregation.keys.is_empty() { "" } else { " by " };
                ("Aggregate", format!("{aggregates}{by}{}", values(&aggregation.keys)))
            }
            RowOperator::Distinct(slots) => ("Distinct", slots.iter().map(|&slot| self.format_slot(slot)).join(", ")),
            RowOperator::Sort(keys, limit_offset) => {
                let key = |key: &SortKey<Expr>| self.format_expr(&key.expr) + if key.descending { " DESC" } else { "" };
                (if limit_offset.limit.is_some() { "Top" } else { "Sort" }, keys.iter().map(key).join(", "))
            }
            RowOperator::LimitOffset(LimitOffset { skip, limit }) => {
                let parts = [("SKIP", skip), ("LIMIT", limit)].into_iter();
                (
                    "Limit",
                    parts
                        .filter_map(|(word, count)| Some(format!("{word} {}", self.format_expr(count.as_ref()?))))
                        .join(" "),
                )
            }
            RowOperator::Call(call) => {
                ("Call", format!("{}({})", call.procedure.name, self.format_expr_list(&call.arguments)))
            }
            RowOperator::LoadCsv { path, .. } => ("LoadCsv", self.format_expr(path)),
            RowOperator::Propose(propose) => {
                let [source, target] =
                    propose.endpoints.each_ref().map(|(node, _)| self.format_node(node.slot, &node.labels));
                let (types, head) = (propose.clause.types.join("|"), if propose.clause.directed { ">" } else { "" });
                (propose.definition.operator_name, format!("{source}-[:{types}]-{head}{target}"))
            }
        }
    }

    fn format_aggregate(&self, Aggregate { kind, distinct, arguments, .. }: &Aggregate) -> String {
        let arguments = if arguments.is_empty() { "*".into() } else { self.format_expr_list(arguments) };
        format!("{}({}{arguments})", kind.name(), if *distinct { "DISTINCT " } else { "" })
    }

    fn format_slot(&self, slot: Slot) -> String {
        Some(self.0.slot_names[slot].clone()).filter(|name| !name.is_empty()).unwrap_or_else(|| format!("_{slot}"))
    }

    fn format_symbol(&self, symbol: Symbol) -> String {
        QuotedName(&self.0.symbols[symbol].name).to_string()
    }

    fn format_alternatives(&self, symbols: &[Symbol]) -> String {
        let colon = if symbols.is_empty() { "" } else { ":" };
        format!("{colon}{}", symbols.iter().map(|&symbol| self.format_symbol(symbol)).join("|"))
    }

    fn format_labels(&self, labels: &Labels) -> String {
        labels.iter().map(|alternatives| self.format_alternatives(alternatives)).join("")
    }

    fn format_node(&self, slot: Slot, labels: &Labels) -> String {
        format!("({}{})", self.format_slot(slot), self.format_labels(labels))
    }

    fn format_edge_filter(&self, edge_filter: &EdgeFilter, length: Option<LengthRange>) -> String {
        let length = match length {
            None => String::new(),
            Some(LengthRange { min, max: u32::MAX }) => format!("*{min}.."),
            Some(LengthRange { min, max }) => format!("*{min}..{max}"),
        };
        let (left, right) = (
            if edge_filter.direction == EdgeDirection::Left { "<" } else { "" },
            if edge_filter.direction == EdgeDirection::Right { ">" } else { "" },
        );
        format!("{left}-[{}{length}]-{right}", self.format_alternatives(&edge_filter.types))
    }

    fn format_expand_spec(&self, spec: &ExpandSpec, length: Option<LengthRange>, to: Slot, labels: &Labels) -> String {
        format!(
            "({}){}{}",
            self.format_slot(spec.from),
            self.format_edge_filter(&spec.edge_filter, length),
            self.format_node(to, labels)
        )
    }

    fn format_expr_list(&self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.format_expr(expr)).join(", ")
    }

    fn format_operand(&self, expr: &Expr) -> String {
        if matches!(expr, Expr::Binary(..) | Expr::Logic(..)) {
            format!("({})", self.format_expr(expr))
        } else {
            self.format_expr(expr)
        }
    }

    /// Formats `expr` in abbreviated form.
    fn format_expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Constant(constant) => format_literal(constant),
            Expr::Parameter(index) => format!("${}", self.0.parameters[*index]),
            Expr::Variable(slot) => self.format_slot(*slot),
            Expr::List(items) => format!("[{}]", self.format_expr_list(items)),
            Expr::Map(_) | Expr::MapProjection { .. } => "{...}".into(),
            Expr::Property(base, key) => format!("{}.{}", self.format_operand(base), self.format_symbol(*key)),
            Expr::Index(base, index) => format!("{}[{}]", self.format_operand(base), self.format_expr(index)),
            Expr::Slice(parts) => format!("{}[..]", self.format_operand(&parts[0])),
            Expr::HasLabels(base, labels) => self.format_operand(base) + &self.format_labels(labels),
            Expr::Unary(UnaryOperator::Not, operand) => format!("NOT {}", self.format_operand(operand)),
            Expr::Unary(UnaryOperator::Minus, operand) => format!("-{}", self.format_operand(operand)),
            Expr::Unary(UnaryOperator::Plus, operand) => self.format_operand(operand),
            Expr::Unary(UnaryOperator::IsNull, operand) => format!("{} IS NULL", self.format_operand(operand)),
            Expr::Unary(UnaryOperator::IsNotNull, operand) => format!("{} IS NOT NULL", self.format_operand(operand)),
            Expr::Binary(operator, a, b) => {
                format!("{} {} {}", self.format_operand(a), operator.to_symbol(), self.format_operand(b))
            }
            Expr::Matches(text, _) => {
                format!("{} {} ...", self.format_operand(text), BinaryOperator::Matches.to_symbol())
            }
            Expr::Logic(logic, operands) => {
                operands.iter().map(|operand| self.format_operand(operand)).join(&format!(" {logic:?} ").to_uppercase())
            }
            Expr::Coalesce(arguments) => format!("coalesce({})", self.format_expr_list(arguments)),
            Expr::Function(function, arguments) => format!("{}({})", function.name, self.format_expr_list(arguments)),
            Expr::Case { .. } => "CASE ... END".into(),
            Expr::Comprehension { item, list, .. } => {
                format!("[{} IN {} ...]", self.format_slot(*item), self.format_expr(list))
            }
            Expr::Quantifier { quantifier, item, list, .. } => {
                format!(
                    "{}({} IN {} ...)",
                    format!("{quantifier:?}").to_lowercase(),
                    self.format_slot(*item),
                    self.format_expr(list)
                )
            }
            Expr::Reduce { list, .. } => format!("reduce(... IN {} ...)", self.format_expr(list)),
            Expr::Path(slots) => format!("path({})", slots.iter().map(|&slot| self.format_slot(slot)).join(", ")),
            Expr::Subquery { index, .. } => format!("subquery {index}"),
            Expr::Degree(degree) => {
                let (kind, to) =
                    (if degree.returns_count { "COUNT" } else { "EXISTS" }, degree.to.map(|to| self.format_slot(to)));
                let (from, edge_filter, labels) = (
                    self.format_slot(degree.from),
                    self.format_edge_filter(&degree.edge_filter, None),
                    self.format_labels(&degree.labels),
                );
                format!("{kind} {{ ({from}){edge_filter}({}{labels}) }}", to.unwrap_or_default())
            }
        }
    }
}

fn format_literal(constant: &Datum) -> String {
    match constant {
        Datum::List(items) if items.len() > MAX_LITERAL_ITEMS => format!("[{} items]", items.len()),
        Datum::List(items) => format!("[{}]", items.iter().map(format_literal).join(", ")),
        _ => Value::from_scalar(constant).to_string(),
    }
}
