//! Kernels for [`super::vector::ValueVector`]. None fails on a value, because the row interpreter might short-circuit past it.

use std::hash::Hash;

use bumpalo::Bump;
use memchr::memmem::Finder;
use rustc_hash::FxHashSet;
use surmise_common::Result;
use surmise_storage::Value as Stored;

use super::gather::find_stored_column;
use super::operators::{apply_float_operator, apply_integer_operator};
use crate::datum::{Datum, overflow_error};
use crate::functions::builtin::round_to_digits;
use crate::functions::text::count_characters;
use crate::functions::{Body, Function};
use crate::logical::expr::{Degree, Expr};
use crate::plan::operator::BatchCountPlan;
use crate::runtime::batch::{BatchColumn, NULL_ID, RowBatch, tag_rows};
use crate::runtime::context::QueryContext;
use crate::runtime::topology::DegreeCounter;
use crate::runtime::typed_array::TypedArray;
use crate::syntax::ast::{BinaryOperator, BooleanOperator, SubqueryKind, UnaryOperator};

/// The maximum length of a vectorized list literal. Each item needs its own array.
const MAX_LIST_ITEMS: usize = 16;

/// Beyond this size, strings are built by the row interpreter, which holds one at a time.
const MAX_ARENA_BYTES: usize = 4 << 20;

/// The number of leading rows that determine an array's type.
const TYPE_INFERENCE_ROWS: usize = 8;

/// Every integer up to this magnitude is exactly representable as an `f64`.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

const STACK_RED_ZONE_BYTES: usize = 64 << 10;
const STACK_SEGMENT_BYTES: usize = 1 << 20;

/// Returns the values of `expr` for `batch`, if it is vectorizable, and the fallback mask, which may be empty.
pub(super) fn evaluate_vectorized<'a>(
    cx: QueryContext<'a>,
    expr: &'a Expr,
    batch: &'a RowBatch,
    arena: &'a Bump,
) -> Result<(Option<TypedArray<'a>>, Vec<bool>)> {
    let mut evaluator = VectorEvaluator { cx, batch, arena, fallback_mask: Vec::new(), selection: None };
    Ok((evaluator.evaluate(expr)?, evaluator.fallback_mask))
}

/// A borrowed stored or runtime value. `Other` is any type that a typed array cannot hold.
#[derive(Clone, Copy)]
enum Scalar<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Other,
}

macro_rules! scalar_from {
    ($($source:ident),*) => {$(
        impl<'a> From<&'a $source> for Scalar<'a> {
            #[inline]
            fn from(value: &'a $source) -> Self {
                match value {
                    $source::Bool(boolean) => Self::Bool(*boolean),
                    $source::Int(int) => Self::Int(*int),
                    $source::Float(float) => Self::Float(*float),
                    $source::String(text) => Self::Text(text),
                    _ => Self::Other,
                }
            }
        }
    )*};
}

scalar_from!(Datum, Stored);

struct VectorEvaluator<'a> {
    cx: QueryContext<'a>,
    batch: &'a RowBatch,
    arena: &'a Bump,
    /// A fallback row of any subexpression is a fallback row of the whole expression.
    fallback_mask: Vec<bool>,
    /// In a conditional, the rows that reach the current operand. The other rows get cheap placeholder values.
    selection: Option<Vec<bool>>,
}

impl<'a> VectorEvaluator<'a> {
    fn evaluate(&mut self, expr: &'a Expr) -> Result<Option<TypedArray<'a>>> {
        stacker::maybe_grow(STACK_RED_ZONE_BYTES, STACK_SEGMENT_BYTES, || self.evaluate_unguarded(expr))
    }

    fn evaluate_unguarded(&mut self, expr: &'a Expr) -> Result<Option<TypedArray<'a>>> {
        use TypedArray::*;
        Ok(match expr {
            _ if let Some(value) = self.get_constant(expr) => self.broadcast_scalar(value.into()),
            Expr::Variable(slot) => match self.batch.get_column(*slot) {
                Some(BatchColumn::Values(values)) => self.build_typed_array(values.iter().map(Scalar::from)),
                Some(BatchColumn::Nodes(nodes)) if !nodes.contains(&NULL_ID) => Some(Node(nodes)),
                _ => None,
            },
            _ if let Some((column, ids)) = find_stored_column(self.cx, expr, self.batch) => {
                // Gather all references before reading any, so that the cache misses overlap.
                let stored = match &self.selection {
                    None => column.gather(ids)?,
                    Some(selection) => {
                        // Substitute a selected row's id for the unselected rows, so that no other data is loaded.
                        let substitute_id = ids[selection.iter().position(|&selection| selection).unwrap_or(0)];
                        column.gather(&select_by_mask(selection, ids, &vec![substitute_id; ids.len()]))?
                    }
                };
                self.build_typed_array(stored.iter().copied().map(Scalar::from))
            }
            Expr::Binary(operator, left, right) => {
                match (operator, self.evaluate(left)?, self.get_constant(right)) {
                    (_, None, _) => None,
                    (BinaryOperator::Contains, Some(String(texts)), Some(Datum::String(substring))) => {
                        let finder = Finder::new(&**substring);
                        Some(Boolean(texts.iter().map(|text| finder.find(text.as_bytes()).is_some()).collect()))
                    }
                    (BinaryOperator::In, Some(array), Some(Datum::List(items))) if items.len() <= self.batch.len => {
                        match array {
                            Int(ints) => test_membership(&ints, items, |item| {
                                if let Datum::Int(int) = item { Some(*int) } else { None }
                            }),
                            String(texts) => test_membership(&texts, items, Datum::as_str),
                            _ => None,
                        }
                    }
                    (_, Some(left), _) => {
                        self.evaluate(right)?.and_then(|right| self.apply_binary(*operator, left, right))
                    }
                }
            }
            Expr::Matches(text, pattern) if let Some(String(texts)) = self.evaluate(text)? => {
                Some(Boolean(texts.iter().map(|text| self.cx.is_match(pattern, text)).collect::<Result<_>>()?))
            }
            Expr::Function(function, arguments) if let [first, other_arguments @ ..] = &arguments[..] => {
                self.evaluate_call(function, first, other_arguments)?
            }
            Expr::Unary(operator, operand) => match (operator, self.evaluate(operand)?) {
                (UnaryOperator::IsNull | UnaryOperator::IsNotNull, Some(_)) => {
                    self.broadcast_scalar(Scalar::Bool(*operator == UnaryOperator::IsNotNull))
                }
                (UnaryOperator::Not, Some(Boolean(booleans))) => {
                    Some(Boolean(booleans.into_iter().map(|boolean| !boolean).collect()))
                }
                (UnaryOperator::Minus, Some(Int(ints))) => {
                    Some(Int(self.collect_with_fallback(ints.into_iter().map(i64::checked_neg))))
                }
                (UnaryOperator::Minus, Some(Float(floats))) => {
                    Some(Float(floats.into_iter().map(|float| -float).collect()))
                }
                _ => None,
            },
            Expr::Coalesce(arguments) => self.evaluate(&arguments[0])?,
            Expr::Logic(logic, operands) => self.evaluate_logic(*logic, operands)?,
            Expr::Case { subject, branches, else_branch: otherwise } => {
                self.evaluate_case(subject.as_deref(), branches, otherwise)?
            }
            Expr::Degree(degree) if degree.to.is_none() && self.selection.is_none() => self.evaluate_degree(degree)?,
            Expr::Subquery { index: position, .. } if self.selection.is_none() => {
                let is_count = self.cx.state.plan.subqueries[*position].kind == SubqueryKind::Count;
                count_subquery_matches(self.cx, *position, self.batch)?
                    .map(|counts| build_count_or_exists_array(counts, is_count))
            }
            Expr::List(items) if items.len() <= MAX_LIST_ITEMS => items
                .iter()
                .map(|item| self.evaluate(item).transpose())
                .collect::<Option<Result<_>>>()
                .transpose()?
                .map(List),
            _ => None,
        })
    }

    fn get_constant(&self, expr: &'a Expr) -> Option<&'a Datum> {
        match expr {
            Expr::Constant(value) => Some(value),
            Expr::Parameter(position) => Some(&self.cx.state.parameters[*position]),
            _ => None,
        }
    }

    fn broadcast_scalar(&self, value: Scalar<'a>) -> Option<TypedArray<'a>> {
        let rows = self.batch.len;
        Some(match value {
            Scalar::Bool(boolean) => TypedArray::Boolean(vec![boolean; rows]),
            Scalar::Int(int) => TypedArray::Int(vec![int; rows]),
            Scalar::Float(float) => TypedArray::Float(vec![float; rows]),
            Scalar::Text(text) => TypedArray::String(vec![text; rows]),
            Scalar::Other => return None,
        })
    }

    /// Builds an array whose type is inferred from the first of `values`.
    fn build_typed_array(&mut self, values: impl Iterator<Item = Scalar<'a>> + Clone) -> Option<TypedArray<'a>> {
        macro_rules! only {
            ($variant:ident) => {
                self.collect_with_fallback(
                    values.map(|value| if let Scalar::$variant(inner) = value { Some(inner) } else { None }),
                )
            };
        }
        Some(match values.clone().take(TYPE_INFERENCE_ROWS).find(|value| !matches!(value, Scalar::Other))? {
            Scalar::Bool(_) => TypedArray::Boolean(only!(Bool)),
            Scalar::Int(_) => TypedArray::Int(only!(Int)),
            Scalar::Float(_) => TypedArray::Float(only!(Float)),
            _ => {
                let texts = only!(Text);
                TypedArray::String(match &self.selection {
                    Some(selection) => select_by_mask(selection, &texts, &vec![""; texts.len()]),
                    None => texts,
                })
            }
        })
    }

    /// Collects `values`, marking each `None` as a fallback row.
    #[inline]
    fn collect_with_fallback<T: Default>(&mut self, values: impl Iterator<Item = Option<T>>) -> Vec<T> {
        let unwrap_or_fallback = |(row, value): (usize, Option<T>)| {
            value.unwrap_or_else(|| {
                self.mark_fallback_row(row);
                T::default()
            })
        };
        values.enumerate().map(unwrap_or_fallback).collect()
    }

    #[cold]
    fn mark_fallback_row(&mut self, row: usize) {
        if self.selection.as_ref().is_none_or(|selection| selection[row]) {
            self.fallback_mask.resize(self.batch.len, false);
            self.fallback_mask[row] = true;
        }
    }

    fn apply_binary(
        &mut self,
        operator: BinaryOperator,
        left: TypedArray<'a>,
        right: TypedArray<'a>,
    ) -> Option<TypedArray<'a>> {
        use BinaryOperator::*;
        use TypedArray::*;
        let is_arithmetic = matches!(operator, Add | Subtract | Multiply | Divide | Modulo | Power);
        Some(match (left, right) {
            (Int(a), Int(b)) if !is_arithmetic => Boolean(compare_arrays(operator, &a, &b)?),
            (Int(a), Int(b)) if operator != Power => {
                Int(self.collect_with_fallback(a.iter().zip(&b).map(|(&a, &b)| apply_integer_operator(operator, a, b))))
            }
            (a @ (Int(_) | Float(_)), b) => match (self.cast_to_floats(a)?, self.cast_to_floats(b)?) {
                (a, b) if is_arithmetic => Float(zip_map(&a, &b, |&a, &b| apply_float_operator(operator, a, b))),
                (a, b) => Boolean(compare_arrays(operator, &a, &b)?),
            },
            (Node(a), Node(b)) => Boolean(compare_arrays(operator, a, b)?),
            (Boolean(a), Boolean(b)) => Boolean(compare_arrays(operator, &a, &b)?),
            (String(a), String(b)) => match operator {
                Add if self.fits_in_arena(&a) && self.fits_in_arena(&b) => {
                    String(zip_map(&a, &b, |a, b| self.concat_strings(a, b)))
                }
                StartsWith => Boolean(zip_map(&a, &b, |text, substring| text.starts_with(substring))),
                EndsWith => Boolean(zip_map(&a, &b, |text, substring| text.ends_with(substring))),
                Contains => Boolean(zip_map(&a, &b, |text, substring| text.contains(substring))),
                _ => Boolean(compare_arrays(operator, &a, &b)?),
            },
            _ => return None,
        })
    }

    /// Vectorizes a call only if all arguments after `first` are integer constants.
    fn evaluate_call(
        &mut self,
        function: &Function,
        first: &'a Expr,
        other_arguments: &'a [Expr],
    ) -> Result<Option<TypedArray<'a>>> {
        use TypedArray::*;
        let int = |other| if let Datum::Int(int) = self.get_constant(other)? { Some(*int) } else { None };
        let Some(other_arguments) = other_arguments.iter().map(int).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if matches!(function.body, Body::General(_))
            && !matches!(function.name, "size" | "toLower" | "toUpper" | "abs" | "round" | "toFloat")
        {
            return Ok(None);
        }
        let Some(first) = self.evaluate(first)? else { return Ok(None) };
        Ok(match (function.body, function.name, first) {
            (Body::Part(substring), _, String(texts)) => {
                let counts = other_arguments.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>().ok();
                counts.map(|counts| String(texts.into_iter().map(|text| substring(text, &counts)).collect()))
            }
            (Body::Float(apply), _, numbers) => self.map_floats(numbers, apply),
            (_, "size", String(texts)) => {
                Some(Int(texts.into_iter().map(|text| count_characters(text) as i64).collect()))
            }
            (_, "toLower", String(texts)) => self.convert_ascii_case(texts, str::make_ascii_lowercase),
            (_, "toUpper", String(texts)) => self.convert_ascii_case(texts, str::make_ascii_uppercase),
            (_, "abs", Int(ints)) => Some(Int(self.collect_with_fallback(ints.into_iter().map(i64::checked_abs)))),
            (_, "abs", numbers) => self.map_floats(numbers, f64::abs),
            (_, "round", numbers) => {
                self.map_floats(numbers, |number| round_to_digits(number, other_arguments.first().copied()))
            }
            (_, "toFloat", numbers) => self.cast_to_floats(numbers).map(Float),
            _ => None,
        })
    }

    fn fits_in_arena(&self, texts: &[&str]) -> bool {
        self.arena.allocated_bytes() + texts.iter().map(|text| text.len()).sum::<usize>() <= MAX_ARENA_BYTES
    }

    fn concat_strings(&self, a: &str, b: &str) -> &'a str {
        let mut joined = bumpalo::collections::String::with_capacity_in(a.len() + b.len(), self.arena);
        joined.extend([a, b]);
        joined.into_bump_str()
    }

    /// Applies `convert_case` to each of `texts`. Non-ASCII strings become fallback rows.
    fn convert_ascii_case(&mut self, texts: Vec<&str>, convert_case: fn(&mut str)) -> Option<TypedArray<'a>> {
        let arena = self.arena;
        let convert = |text: &str| {
            let copy = arena.alloc_str(text);
            convert_case(copy);
            Some(&*copy).filter(|copy| copy.is_ascii())
        };
        self.fits_in_arena(&texts)
            .then(|| TypedArray::String(self.collect_with_fallback(texts.into_iter().map(convert))))
    }

    fn evaluate_degree(&self, degree: &'a Degree) -> Result<Option<TypedArray<'a>>> {
        let Some(BatchColumn::Nodes(nodes)) = self.batch.get_column(degree.from) else { return Ok(None) };
        let mut degree_counter = DegreeCounter {
            scans: self.cx.resolve_scans(&degree.edge_filter),
            labels: self.cx.resolve_label_filter(&degree.labels)?,
        };
        degree_counter.labels.remove_redundant_sets(self.cx, &degree_counter.scans)?;
        let counts = degree_counter.count_edges_of_each(self.cx, nodes)?;
        Ok(Some(build_count_or_exists_array(counts, degree.returns_count)))
    }

    fn map_floats(&mut self, numbers: TypedArray<'a>, apply: impl Fn(f64) -> f64) -> Option<TypedArray<'a>> {
        Some(TypedArray::Float(self.cast_to_floats(numbers)?.into_iter().map(apply).collect()))
    }

    /// Casts `numbers` to floats. An integer that is not exactly representable becomes a fallback row.
    fn cast_to_floats(&mut self, numbers: TypedArray<'a>) -> Option<Vec<f64>> {
        match numbers {
            TypedArray::Float(floats) => Some(floats),
            TypedArray::Int(ints) => Some(self.collect_with_fallback(
                ints.into_iter().map(|int| (int.unsigned_abs() <= MAX_EXACT_INTEGER).then_some(int as f64)),
            )),
            _ => None,
        }
    }

    fn evaluate_selected(&mut self, rows: &[bool], expr: &'a Expr) -> Result<Option<TypedArray<'a>>> {
        let outer = std::mem::replace(&mut self.selection, rows.contains(&false).then(|| rows.to_vec()));
        let array = self.evaluate(expr);
        self.selection = outer;
        array
    }

    fn get_selection_mask(&self) -> Vec<bool> {
        self.selection.clone().unwrap_or_else(|| vec![true; self.batch.len])
    }

    fn evaluate_logic(&mut self, logic: BooleanOperator, operands: &'a [Expr]) -> Result<Option<TypedArray<'a>>> {
        let (mut result, mut undecided) =
            (vec![logic == BooleanOperator::And; self.batch.len], self.get_selection_mask());
        for operand in operands {
            let Some(TypedArray::Boolean(next)) = self.evaluate_selected(&undecided, operand)? else {
                return Ok(None);
            };
            (result, undecided) = match logic {
                BooleanOperator::And => (
                    zip_map(&result, &next, |a, b| a & b),
                    zip_map(&undecided, &next, |undecided, next| undecided & next),
                ),
                BooleanOperator::Or => (
                    zip_map(&result, &next, |a, b| a | b),
                    zip_map(&undecided, &next, |undecided, next| undecided & !next),
                ),
                BooleanOperator::Xor => (zip_map(&result, &next, |a, b| a ^ b), undecided),
            };
            if !undecided.contains(&true) {
                break;
            }
        }
        Ok(Some(TypedArray::Boolean(result)))
    }

    fn evaluate_case(
        &mut self,
        subject: Option<&'a Expr>,
        branches: &'a [(Expr, Expr)],
        otherwise: &'a Expr,
    ) -> Result<Option<TypedArray<'a>>> {
        use TypedArray::*;
        let subject = subject.map(|subject| self.evaluate(subject)).transpose()?;
        let (mut result, mut undecided) = (None, self.get_selection_mask());
        for (test, value) in branches.iter().map(|(test, value)| (Some(test), value)).chain([(None, otherwise)]) {
            let mut branch_mask = undecided.clone();
            if let Some(test) = test.filter(|_| undecided.contains(&true)) {
                let mut mask = self.evaluate_selected(&undecided, test)?;
                if let Some(subject) = subject.clone() {
                    mask = subject
                        .zip(mask)
                        .and_then(|(subject, test)| self.apply_binary(BinaryOperator::Equal, subject, test));
                }
                let Some(Boolean(mask)) = mask else { return Ok(None) };
                branch_mask = zip_map(&undecided, &mask, |undecided, mask| undecided & mask);
                undecided = zip_map(&undecided, &mask, |undecided, mask| undecided & !mask);
            }
            if branch_mask.contains(&true) {
                result = match (self.evaluate_selected(&branch_mask, value)?, result) {
                    (Some(value), None) => Some(value),
                    (Some(Int(value)), Some(Int(rest))) => Some(Int(select_by_mask(&branch_mask, &value, &rest))),
                    (Some(Float(value)), Some(Float(rest))) => Some(Float(select_by_mask(&branch_mask, &value, &rest))),
                    (Some(String(value)), Some(String(rest))) => {
                        Some(String(select_by_mask(&branch_mask, &value, &rest)))
                    }
                    _ => return Ok(None),
                };
            }
        }
        Ok(result)
    }
}

fn build_count_or_exists_array(counts: Vec<i64>, is_count: bool) -> TypedArray<'static> {
    if is_count {
        TypedArray::Int(counts)
    } else {
        TypedArray::Boolean(counts.iter().map(|&count| count > 0).collect())
    }
}

#[inline]
fn zip_map<T, U>(a: &[T], b: &[T], combine: impl Fn(&T, &T) -> U) -> Vec<U> {
    a.iter().zip(b).map(|(a, b)| combine(a, b)).collect()
}

fn compare_arrays<T: PartialOrd>(operator: BinaryOperator, a: &[T], b: &[T]) -> Option<Vec<bool>> {
    Some(match operator {
        BinaryOperator::Equal => zip_map(a, b, T::eq),
        BinaryOperator::NotEqual => zip_map(a, b, T::ne),
        BinaryOperator::Less => zip_map(a, b, T::lt),
        BinaryOperator::LessOrEqual => zip_map(a, b, T::le),
        BinaryOperator::Greater => zip_map(a, b, T::gt),
        BinaryOperator::GreaterOrEqual => zip_map(a, b, T::ge),
        _ => return None,
    })
}

/// Tests each of `values` for membership in `items`. Returns `None` unless all `items` have the type of `values`.
fn test_membership<'a, T: Hash + Eq>(
    values: &[T],
    items: &'a [Datum],
    downcast: fn(&'a Datum) -> Option<T>,
) -> Option<TypedArray<'a>> {
    let items: FxHashSet<T> = items.iter().map(downcast).collect::<Option<_>>()?;
    Some(TypedArray::Boolean(values.iter().map(|value| items.contains(value)).collect()))
}

fn select_by_mask<T: Copy>(mask: &[bool], then: &[T], otherwise: &[T]) -> Vec<T> {
    let choose = |((&mask, &then), &otherwise)| std::hint::select_unpredictable(mask, then, otherwise);
    mask.iter().zip(then).zip(otherwise).map(choose).collect()
}

/// Returns each row's match count in `subquery`, or `None` if the subquery has no batched plan.
fn count_subquery_matches(cx: QueryContext<'_>, subquery: usize, batch: &RowBatch) -> Result<Option<Vec<i64>>> {
    let Some(BatchCountPlan { row_index_slot: tag, operators }) = &cx.state.plan.batch_counts[subquery] else {
        return Ok(None);
    };
    let mut counts = vec![0; batch.len];
    cx.run_operators(operators, tag_rows(batch, *tag), &mut |matches| {
        for (row, &outer) in matches.get_node_ids(*tag).iter().enumerate() {
            let count = &mut counts[outer as usize];
            *count = i64::checked_add_unsigned(*count, matches.get_multiplicity(row)).ok_or_else(overflow_error)?;
        }
        Ok(true)
    })?;
    Ok(Some(counts))
}
