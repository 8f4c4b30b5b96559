//! Unary, binary and slice operators on single values.

use std::cmp::Ordering;
use std::sync::Arc;

use surmise_common::CompiledPattern;
use surmise_common::{Error, Result};

use crate::datum::compare::Comparison;
use crate::datum::{Datum, overflow_error};
use crate::functions::temporal;
use crate::regex::compile_pattern;
use crate::runtime::caches::SearchedList;
use crate::runtime::context::QueryContext;
use crate::runtime::get_or_try_init;
use crate::runtime::key_interner::KeyInterner;
use crate::runtime::keys::{KeyBuffer, NULL_KEY};
use crate::syntax::ast::{BinaryOperator, UnaryOperator};
use crate::value::Value;

/// The minimum length at which a list that `IN` searches repeatedly is converted to a hash set.
const MIN_HASHED_LIST: usize = 24;
const SEARCHES_BEFORE_HASHING: usize = 4;
const CACHED_LISTS: usize = 4;
const CACHED_PATTERNS: usize = 64;

/// Matching a longer string is preceded by a cancellation check.
const LONG_TEXT_BYTES: usize = 4096;

impl QueryContext<'_> {
    #[inline]
    pub(super) fn apply_binary(&self, operator: BinaryOperator, a: &Datum, b: &Datum) -> Result<Datum> {
        use BinaryOperator::*;
        if let (&Datum::Int(a), &Datum::Int(b), Add | Subtract | Multiply | Divide | Modulo) = (a, b, operator) {
            return evaluate_integer_arithmetic(operator, a, b).map(Datum::Int);
        }
        self.check_cancelled_if_large(if a.is_large() { a } else { b })?;
        let compared = match (operator, b) {
            (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, _) => Some(b),
            (In, Datum::List(items)) => items.first(),
            _ => None,
        };
        if let (Datum::Int(_) | Datum::Float(_) | Datum::Temporal(_), Some(b @ Datum::String(_)))
        | (Datum::String(_), Some(b @ (Datum::Int(_) | Datum::Float(_) | Datum::Temporal(_)))) = (a, compared)
        {
            self.state.report_type_mismatch(a, b);
        }
        let ordered = |test: fn(Ordering) -> bool| match a.compare(b) {
            Comparison::Ordered(order) => Some(test(order)),
            Comparison::Unordered => Some(false),
            Comparison::Unknown => None,
        };
        let texts = || a.as_str().zip(b.as_str());
        let result = match operator {
            Equal => a.equals(b),
            NotEqual => a.equals(b).map(|equal| !equal),
            Less => ordered(Ordering::is_lt),
            LessOrEqual => ordered(Ordering::is_le),
            Greater => ordered(Ordering::is_gt),
            GreaterOrEqual => ordered(Ordering::is_ge),
            StartsWith => texts().map(|(text, substring)| text.starts_with(substring)),
            EndsWith => texts().map(|(text, substring)| text.ends_with(substring)),
            Contains => texts().map(|(text, substring)| text.contains(substring)),
            In => self.is_in(a, b)?,
            Matches => match (a, b) {
                (Datum::String(text), Datum::String(pattern)) => {
                    Some(self.is_match(&*self.get_or_compile_pattern(pattern)?, text)?)
                }
                _ => None,
            },
            Add => return self.add_values(a, b),
            Subtract | Multiply | Divide | Modulo | Power => return evaluate_float_arithmetic(operator, a, b),
        };
        Ok(result.into())
    }

    /// Operators check for cancellation once for each batch, which is too seldom if every row handles a large value.
    #[inline]
    pub(super) fn check_cancelled_if_large(&self, operand: &Datum) -> Result<()> {
        if operand.is_large() { self.state.context.check_cancelled() } else { Ok(()) }
    }

    #[inline]
    pub(super) fn is_match(&self, pattern: &CompiledPattern, text: &str) -> Result<bool> {
        // Matching a batch of long strings can take seconds.
        if text.len() > LONG_TEXT_BYTES {
            self.state.context.check_cancelled()?;
        }
        Ok(pattern.is_match(text))
    }

    fn get_or_compile_pattern(&self, pattern: &Arc<str>) -> Result<Arc<CompiledPattern>> {
        let mut patterns = self.state.caches.patterns.lock();
        if let Some(compiled) = patterns.get(pattern) {
            return Ok(compiled.clone());
        }
        if patterns.len() == CACHED_PATTERNS {
            patterns.clear();
        }
        self.state.context.check_cancelled()?;
        compile_pattern(pattern).inspect(|compiled| drop(patterns.insert(pattern.clone(), compiled.clone())))
    }

    fn is_in(&self, value: &Datum, list: &Datum) -> Result<Option<bool>> {
        let items = match list {
            Datum::List(items) => items,
            Datum::Null => return Ok(None),
            other => return Err(other.make_type_error("IN", "a list")),
        };
        // For these types, `=` agrees with hash set equality, except when the list contains a null.
        let hashable = matches!(value, Datum::Int(_) | Datum::String(_) | Datum::Node(_) | Datum::Edge(_));
        if hashable && items.len() >= MIN_HASHED_LIST {
            let mut lists = self.state.caches.lists.lock();
            match lists.iter_mut().find(|list| list.items.address() == items.address()) {
                Some(SearchedList { search_count: SEARCHES_BEFORE_HASHING, set, lookup_key, .. }) => {
                    let set = get_or_try_init(set, || {
                        let mut set = KeyInterner::new(self.state.context)?;
                        items
                            .iter()
                            .try_for_each(|item| {
                                set.intern(lookup_key.encode_single(self.state.context, item)?).map(drop)
                            })
                            .map(|()| set)
                    })?;
                    let contains = |key| set.find(key).is_some();
                    return Ok(if contains(lookup_key.encode_single(self.state.context, value)?) {
                        Some(true)
                    } else {
                        (!contains(NULL_KEY)).then_some(false)
                    });
                }
                Some(list) => list.search_count += 1,
                None => {
                    if lists.len() == CACHED_LISTS {
                        let unhashed = lists.iter().position(|list| list.set.is_none());
                        lists.remove(unhashed.unwrap_or(0));
                    }
                    lists.push(SearchedList {
                        items: items.clone(),
                        search_count: 1,
                        set: None,
                        lookup_key: KeyBuffer::default(),
                    });
                }
            }
        }
        let mut found = Some(false);
        for item in items.iter() {
            match value.equals(item) {
                Some(true) => return Ok(Some(true)),
                Some(false) => {}
                None => found = None,
            }
        }
        Ok(found)
    }

    fn add_values(&self, a: &Datum, b: &Datum) -> Result<Datum> {
        use Datum::*;
        fn as_items(value: &Datum) -> &[Datum] {
            if let List(items) = value { items } else { std::slice::from_ref(value) }
        }
        match (a, b) {
            (Null, _) | (_, Null) => Ok(Null),
            (List(_), _) | (_, List(_)) => {
                self.state.context.check_memory_available(2 * (size_of_val(as_items(a)) + size_of_val(as_items(b))))?;
                List([as_items(a), as_items(b)].concat().into()).check_depth()
            }
            (String(a), String(b)) => {
                self.state.context.check_memory_available(3 * (a.len() + b.len()))?;
                Ok([&**a, b].concat().into())
            }
            (String(a), Int(_) | Float(_) | Bool(_)) => Ok(format!("{a}{}", Value::from_scalar(b)).into()),
            (Int(_) | Float(_) | Bool(_), String(b)) => Ok(format!("{}{b}", Value::from_scalar(a)).into()),
            (String(a), Temporal(b)) => Ok(format!("{a}{b}").into()),
            (Temporal(a), String(b)) => Ok(format!("{a}{b}").into()),
            _ => evaluate_float_arithmetic(BinaryOperator::Add, a, b),
        }
    }
}

#[inline]
fn evaluate_integer_arithmetic(operator: BinaryOperator, a: i64, b: i64) -> Result<i64> {
    apply_integer_operator(operator, a, b).ok_or_else(|| match b {
        0 => Error::query("division by zero").with_code("ArithmeticError.DivisionByZero"),
        _ => overflow_error(),
    })
}

/// Returns `None` on overflow or division by zero.
#[inline]
pub(super) fn apply_integer_operator(operator: BinaryOperator, a: i64, b: i64) -> Option<i64> {
    match operator {
        BinaryOperator::Add => a.checked_add(b),
        BinaryOperator::Subtract => a.checked_sub(b),
        BinaryOperator::Multiply => a.checked_mul(b),
        BinaryOperator::Divide => a.checked_div(b),
        _ => (b != 0).then(|| a.wrapping_rem(b)),
    }
}

fn evaluate_float_arithmetic(operator: BinaryOperator, a: &Datum, b: &Datum) -> Result<Datum> {
    if a.is_null() || b.is_null() {
        return Ok(Datum::Null);
    }
    if a.as_temporal().or(b.as_temporal()).is_some() {
        return temporal::apply_operator(operator, a, b);
    }
    let number = |value: &Datum| {
        value.as_number().ok_or_else(|| value.make_type_error(&format!("`{}`", operator.to_symbol()), "a number"))
    };
    Ok(Datum::Float(apply_float_operator(operator, number(a)?, number(b)?)))
}

#[inline]
pub(super) fn apply_float_operator(operator: BinaryOperator, a: f64, b: f64) -> f64 {
    match operator {
        BinaryOperator::Add => a + b,
        BinaryOperator::Subtract => a - b,
        BinaryOperator::Multiply => a * b,
        BinaryOperator::Divide => a / b,
        BinaryOperator::Modulo => a % b,
        _ => a.powf(b),
    }
}

pub(super) fn apply_unary(operator: UnaryOperator, operand: Datum) -> Result<Datum> {
    match (operator, operand) {
        (UnaryOperator::IsNull, operand) => Ok(operand.is_null().into()),
        (UnaryOperator::IsNotNull, operand) => Ok((!operand.is_null()).into()),
        (UnaryOperator::Minus, Datum::Int(int)) => int.checked_neg().map(Datum::Int).ok_or_else(overflow_error),
        (UnaryOperator::Minus, Datum::Float(float)) => Ok(Datum::Float(-float)),
        (_, operand) if let Some(duration) = temporal::as_duration(&operand) => {
            Ok(temporal::from_duration(if operator == UnaryOperator::Minus { duration.negate() } else { duration }))
        }
        (_, operand @ (Datum::Null | Datum::Int(_) | Datum::Float(_))) => Ok(operand),
        (_, other) => Err(other.make_type_error("a sign", "a number")),
    }
}

/// `operands` are the list, the start index and the end index.
pub(super) fn slice_list(operands: &[Datum]) -> Result<Datum> {
    match operands {
        _ if operands.iter().any(Datum::is_null) => Ok(Datum::Null),
        [Datum::List(items), Datum::Int(from), Datum::Int(to)] => {
            let length = items.len() as i64;
            let [from, to] = [*from, *to].map(|end| if end < 0 { end + length } else { end }.clamp(0, length) as usize);
            Ok(Datum::List(items[from..to.max(from)].to_vec().into()))
        }
        [Datum::List(_), Datum::Int(_), other] | [Datum::List(_), other, _] => {
            Err(other.make_type_error("`[..]`", "integers"))
        }
        _ => Err(operands[0].make_type_error("`[..]`", "a list")),
    }
}
