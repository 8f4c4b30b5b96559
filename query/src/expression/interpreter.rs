//! The row interpreter for bound expressions.

use surmise_common::Result;
use surmise_storage::Value as Stored;

use super::operand_slot::OperandSlot;
use super::operators;
use crate::datum::{Datum, overflow_error};
use crate::functions::FunctionContext;
use crate::logical::expr::{Degree, Expr, Slot};
use crate::runtime::batch::{RowBatch, RowView};
use crate::runtime::context::QueryContext;
use crate::runtime::topology::to_pattern_node;
use crate::syntax::ast::{BooleanOperator, Quantifier, SubqueryKind, UnaryOperator};

const ITEMS_PER_CANCELLATION_CHECK: usize = 64;

impl<'a> QueryContext<'a> {
    #[inline]
    pub fn evaluate(&self, expr: &Expr, row: &RowView<'_>) -> Result<Datum> {
        match expr {
            Expr::Variable(slot) => Ok(row.get(*slot)),
            Expr::Property(base, key) if let Expr::Variable(slot) = **base => {
                self.get_property(&row.get(slot), self.resolve_symbol(*key), self.state.get_symbol_name(*key))
            }
            _ => self.evaluate_general(expr, row),
        }
    }

    pub fn evaluate_all(&self, exprs: &[Expr], row: &RowView<'_>) -> Result<Vec<Datum>> {
        exprs.iter().map(|expr| self.evaluate(expr, row)).collect()
    }

    /// Like [`Self::evaluate`], but borrows an existing value. A computed value is stored in `operand_slot`.
    #[inline(always)]
    pub fn evaluate_operand<'b>(
        &'b self,
        expr: &'b Expr,
        row: &RowView<'b>,
        operand_slot: &'b mut OperandSlot,
    ) -> Result<&'b Datum> {
        match expr {
            Expr::Constant(constant) => Ok(constant),
            Expr::Parameter(position) => Ok(&self.state.parameters[*position]),
            Expr::Variable(slot) => Ok(row.get_ref(*slot, operand_slot.owned_mut())),
            Expr::Property(base, key)
                if let (Expr::Variable(slot), Some(id)) = (&**base, self.resolve_symbol(*key))
                    && let Some(node) = row.get_node_id(*slot) =>
            {
                match self.graph.node_property(node, id)? {
                    Stored::Null => Ok(operand_slot.store_owned(self.evaluate(expr, row)?)),
                    stored => Ok(operand_slot.borrow_stored(stored)),
                }
            }
            _ => Ok(operand_slot.store_owned(self.evaluate(expr, row)?)),
        }
    }

    /// Returns whether `condition` is true, as opposed to false or null.
    pub fn evaluate_predicate(&self, condition: &Expr, row: &RowView<'_>) -> Result<bool> {
        Ok(self.evaluate_boolean(condition, row)? == Some(true))
    }

    fn evaluate_boolean(&self, condition: &Expr, row: &RowView<'_>) -> Result<Option<bool>> {
        match self.evaluate_general(condition, row)? {
            Datum::Bool(boolean) => Ok(Some(boolean)),
            Datum::Null => Ok(None),
            other => Err(other.make_type_error("a condition", "a boolean")),
        }
    }

    fn evaluate_general(&self, expr: &Expr, row: &RowView<'_>) -> Result<Datum> {
        match expr {
            Expr::Constant(constant) => Ok(constant.clone()),
            Expr::Parameter(position) => Ok(self.state.parameters[*position].clone()),
            Expr::Variable(slot) => Ok(row.get(*slot)),
            Expr::Property(base, key) => self.get_property(
                self.evaluate_operand(base, row, &mut OperandSlot::default())?,
                self.resolve_symbol(*key),
                self.state.get_symbol_name(*key),
            ),
            Expr::Binary(operator, a, b) => {
                let (mut first, mut second) = (OperandSlot::default(), OperandSlot::default());
                self.apply_binary(
                    *operator,
                    self.evaluate_operand(a, row, &mut first)?,
                    self.evaluate_operand(b, row, &mut second)?,
                )
            }
            Expr::Unary(UnaryOperator::Not, operand) => {
                Ok(self.evaluate_boolean(operand, row)?.map(|boolean| !boolean).into())
            }
            Expr::Unary(operator, operand) => operators::apply_unary(*operator, self.evaluate(operand, row)?),
            Expr::Logic(logic, operands) => self.evaluate_logic(*logic, operands, row).map(Datum::from),
            Expr::Matches(text, pattern) => {
                let is_match = |text| self.is_match(pattern, text);
                Ok(self
                    .evaluate_operand(text, row, &mut OperandSlot::default())?
                    .as_str()
                    .map(is_match)
                    .transpose()?
                    .into())
            }
            Expr::Function(function, arguments) => match &arguments[..] {
                [argument] => function.call(
                    self,
                    std::slice::from_ref(self.evaluate_operand(argument, row, &mut OperandSlot::default())?),
                ),
                _ => function.call(self, &self.evaluate_all(arguments, row)?),
            },
            Expr::Degree(degree) => self.evaluate_degree(degree, row),
            _ => self.evaluate_compound(expr, row)?.check_depth(),
        }
    }

    /// A separate function, to keep the stack frame of [`Self::evaluate_general`] small.
    #[inline(never)]
    fn evaluate_compound(&self, expr: &Expr, row: &RowView<'_>) -> Result<Datum> {
        Ok(match expr {
            Expr::List(items) => self.evaluate_all(items, row)?.into(),
            Expr::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), self.evaluate(value, row)?)));
                Datum::Map(entries.collect::<Result<_>>()?)
            }
            Expr::MapProjection { base, all_properties: all, entries } => {
                match (self.evaluate(base, row)?, self.evaluate(entries, row)?) {
                    (Datum::Null, _) => Datum::Null,
                    (base, Datum::Map(explicit_entries)) if *all => {
                        let mut entries = self.get_entries(&base, "`.*`")?.to_vec();
                        entries.retain(|(key, _)| crate::datum::get_map_value(&explicit_entries, key).is_none());
                        Datum::Map(entries.into_iter().chain(explicit_entries.iter().cloned()).collect())
                    }
                    (_, explicit_entries) => explicit_entries,
                }
            }
            Expr::Index(base, index) => self.get_element(
                self.evaluate_operand(base, row, &mut OperandSlot::default())?,
                self.evaluate_operand(index, row, &mut OperandSlot::default())?,
            )?,
            Expr::Slice(parts) => {
                let slice = operators::slice_list(&self.evaluate_all(&parts[..], row)?)?;
                self.check_cancelled_if_large(&slice)?;
                slice
            }
            Expr::HasLabels(base, labels) => self.has_labels(&self.evaluate(base, row)?, labels)?,
            Expr::Coalesce(arguments) => {
                let mut values = arguments.iter().map(|argument| self.evaluate(argument, row));
                values.find(|value| !matches!(value, Ok(Datum::Null))).transpose()?.unwrap_or_default()
            }
            Expr::Case { subject, branches, else_branch } => {
                let subject = subject.as_ref().map(|subject| self.evaluate(subject, row)).transpose()?;
                for (test, value) in branches {
                    let is_match = match &subject {
                        Some(subject) => {
                            self.check_cancelled_if_large(subject)?;
                            subject.equals(self.evaluate_operand(test, row, &mut OperandSlot::default())?) == Some(true)
                        }
                        None => self.evaluate_predicate(test, row)?,
                    };
                    if is_match {
                        return self.evaluate(value, row);
                    }
                }
                self.evaluate(else_branch, row)?
            }
            Expr::Comprehension { item, list, filter, map } => {
                let (mut values, mut memory_tracker) = (Vec::new(), self.create_memory_tracker()?);
                let is_list = self.for_each_item(list, row, &mut |value| {
                    let row = row.with_binding(*item, value);
                    if self.evaluate_predicate(filter, &row)? {
                        let value = self.evaluate(map, &row)?;
                        memory_tracker.charge_bytes(value.estimate_memory_bytes())?;
                        values.push(value);
                    }
                    Ok(true)
                })?;
                is_list.then_some(values).into()
            }
            Expr::Quantifier { quantifier, item, list, predicate } => {
                self.evaluate_quantifier(*quantifier, *item, list, predicate, row)?.into()
            }
            Expr::Reduce { accumulator, initial, list, step } => {
                self.evaluate_reduce(*accumulator, initial, list, step, row)?
            }
            Expr::Path(slots) => self.build_path(slots, row)?,
            Expr::Subquery { index: position, .. } => self.evaluate_subquery(*position, row)?,
            _ => self.evaluate_general(expr, row)?,
        })
    }

    fn evaluate_logic(&self, logic: BooleanOperator, operands: &[Expr], row: &RowView<'_>) -> Result<Option<bool>> {
        let mut result = Some(logic == BooleanOperator::And);
        for operand in operands {
            match (logic, self.evaluate_boolean(operand, row)?) {
                (BooleanOperator::And, Some(false)) => return Ok(Some(false)),
                (BooleanOperator::Or, Some(true)) => return Ok(Some(true)),
                (_, None) => result = None,
                (BooleanOperator::Xor, Some(boolean)) => result = result.map(|result| result != boolean),
                _ => {}
            }
        }
        Ok(result)
    }

    /// Visits a list's items until `visit` returns false. Returns false if the list is null.
    fn for_each_item(
        &self,
        list: &Expr,
        row: &RowView<'_>,
        visit: &mut dyn FnMut(&Datum) -> Result<bool>,
    ) -> Result<bool> {
        let mut operand_slot = OperandSlot::default();
        let items = match self.evaluate_operand(list, row, &mut operand_slot)? {
            Datum::List(items) => items,
            Datum::Null => return Ok(false),
            other => return Err(other.make_type_error("IN", "a list")),
        };
        for (position, item) in items.iter().enumerate() {
            if position % ITEMS_PER_CANCELLATION_CHECK == 0 {
                self.state.context.check_cancelled()?;
            }
            if !visit(item)? {
                break;
            }
        }
        Ok(true)
    }

    fn evaluate_quantifier(
        &self,
        quantifier: Quantifier,
        item: Slot,
        list: &Expr,
        test: &Expr,
        row: &RowView<'_>,
    ) -> Result<Option<bool>> {
        // `hits` counts counterexamples for `all` and matches otherwise. `deciding_hits` of them decide the result.
        let (mut hits, mut has_null) = (0, false);
        let deciding_hits = if quantifier == Quantifier::Single { 2 } else { 1 };
        let is_list = self.for_each_item(list, row, &mut |value| {
            match self.evaluate_boolean(test, &row.with_binding(item, value))? {
                Some(boolean) => hits += usize::from(boolean != (quantifier == Quantifier::All)),
                None => has_null = true,
            }
            Ok(hits < deciding_hits)
        })?;
        Ok((is_list && (hits == deciding_hits || !has_null)).then_some(match quantifier {
            Quantifier::All | Quantifier::None => hits == 0,
            Quantifier::Any | Quantifier::Single => hits == 1,
        }))
    }

    fn evaluate_reduce(
        &self,
        accumulator: Slot,
        initial: &Expr,
        list: &Expr,
        step: &Expr,
        row: &RowView<'_>,
    ) -> Result<Datum> {
        let mut locals = [self.evaluate(initial, row)?, Datum::Null];
        let is_list = self.for_each_item(list, row, &mut |value| {
            locals[1] = value.clone();
            locals[0] = self.evaluate(step, &RowView::from_locals(accumulator, &locals, Some(row)))?;
            Ok(true)
        })?;
        Ok(if is_list { std::mem::take(&mut locals[0]) } else { Datum::Null })
    }

    fn evaluate_subquery(&self, position: usize, row: &RowView<'_>) -> Result<Datum> {
        let subquery = &self.state.plan.subqueries[position];
        let cx = QueryContext { outer_row: Some(row), ..*self };
        let (mut count, mut values, mut memory_tracker) = (0u64, Vec::new(), self.create_memory_tracker()?);
        cx.run_operators(&subquery.body, RowBatch::unit(), &mut |batch| {
            count = count.saturating_add(batch.total_multiplicity());
            if let Some(slot) = subquery.result {
                memory_tracker.charge_bytes(2 * batch.estimate_memory_bytes())?;
                values.extend((0..batch.len).map(|index| cx.get_row(&batch, index).get(slot)));
            }
            Ok(subquery.kind != SubqueryKind::Exists)
        })?;
        Ok(match subquery.kind {
            SubqueryKind::Exists => (count > 0).into(),
            SubqueryKind::Count => Datum::Int(count.try_into().map_err(|_| overflow_error())?),
            SubqueryKind::Collect => values.into(),
        })
    }

    fn evaluate_degree(&self, degree: &Degree, row: &RowView<'_>) -> Result<Datum> {
        let target = degree.to.map(|slot| to_pattern_node(&row.get(slot))).transpose()?;
        let mut count = 0;
        if let (Some(node), None | Some(Some(_))) = (to_pattern_node(&row.get(degree.from))?, target) {
            let labels = self.resolve_label_filter(&degree.labels)?;
            self.visit_scans(&degree.edge_filter, node, |scan| {
                count += scan.count_edges(node, target.flatten(), &labels)?;
                Ok(count == 0 || degree.returns_count)
            })?;
        }
        Ok(if degree.returns_count { count.into() } else { (count > 0).into() })
    }
}
