//! Aggregate functions: the per-group state of each, its update from a batch, and the merge of partial states.

use bumpalo::Bump;
use surmise_common::{Error, Result};
use surmise_temporal::{Amount, Duration};

use crate::datum::{Datum, overflow_error};
use crate::expression::operand_slot::OperandSlot;
use crate::expression::vector::ValueVector;
use crate::functions::temporal::{as_duration, from_duration};
use crate::logical::operators::{Aggregate, AggregateKind};
use crate::runtime::batch::RowBatch;
use crate::runtime::context::QueryContext;
use crate::runtime::key_interner::{KeyInterner, split_group_id};
use crate::runtime::keys::{KeyBuffer, NULL_KEY};
use crate::runtime::memory::MemoryTracker;
use crate::runtime::typed_array::TypedArray;

pub(super) struct Accumulators<'a> {
    cx: QueryContext<'a>,
    aggregate: &'a Aggregate,
    states: Vec<AggregateState>,
    /// For `DISTINCT`: the (group id, value) pairs seen.
    seen: KeyInterner,
    memory_tracker: MemoryTracker,
}

impl<'a> Accumulators<'a> {
    pub fn new(cx: QueryContext<'a>, aggregate: &'a Aggregate) -> Result<Self> {
        Ok(Self {
            cx,
            aggregate,
            states: Vec::new(),
            seen: KeyInterner::new(cx.state.context)?,
            memory_tracker: cx.create_memory_tracker()?,
        })
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        self.memory_tracker.total_bytes + self.seen.estimate_memory_bytes()
    }

    pub fn grow_to(&mut self, group_count: usize) -> Result<()> {
        self.memory_tracker.charge_bytes(size_of::<AggregateState>() * (group_count - self.states.len()))?;
        self.states.resize(group_count, AggregateState::new(self.aggregate.kind));
        Ok(())
    }

    /// Updates the states from `batch`. `groups` holds each row's group id.
    pub fn update_batch(&mut self, batch: &RowBatch, groups: &[u32]) -> Result<()> {
        let Self {
            cx,
            aggregate: &Aggregate { kind: function, distinct, ref arguments, .. },
            ref mut states,
            ref mut memory_tracker,
            ..
        } = *self;

        let Some(argument) = arguments.first() else {
            for (row, &group) in groups.iter().enumerate() {
                if let AggregateState::Count(count) = &mut states[group as usize] {
                    *count = count.saturating_add(batch.get_multiplicity(row));
                }
            }
            return Ok(());
        };
        if distinct {
            let mut add =
                |row: usize, value: &Datum| states[groups[row] as usize].update(function, value, 1, memory_tracker);
            self.seen.intern_rows(cx, [argument].into_iter(), batch, Some(groups), |new_key| match function {
                _ if split_group_id(new_key.key).1 == NULL_KEY => Ok(()),
                AggregateKind::Count => add(new_key.row, &COUNT_PLACEHOLDER),
                _ => add(new_key.row, &new_key.get_value(0)),
            })?;
        } else {
            let arena = Bump::new();
            let vector = ValueVector::new(cx, argument, batch, &arena)?;
            match (vector.as_complete_array(), &batch.multiplicities, &mut states[..]) {
                (Some(array), None, [single_state])
                    if let Some(total) = AggregateState::from_array(function, array) =>
                {
                    single_state.merge(function, total, memory_tracker)?
                }
                _ => update_rows(cx, self.aggregate, &vector, batch, groups, states, memory_tracker)?,
            }
        }
        let [_, fraction_expr] = &arguments[..] else { return Ok(()) };
        for (row, &group) in groups.iter().enumerate() {
            if let AggregateState::Percentile(_, fraction) = &mut states[group as usize] {
                *fraction = to_percentile_fraction(&cx.evaluate(fraction_expr, &cx.get_row(batch, row))?)?;
            }
        }
        Ok(())
    }

    /// Merges the states of `other`. `groups` maps its group ids to those of `self`.
    pub fn merge(&mut self, other: Self, groups: &[u32]) -> Result<()> {
        let Aggregate { kind: function, distinct, .. } = *self.aggregate;
        if !(distinct && function == AggregateKind::Count) {
            let mut states = other.states.into_iter().zip(groups);
            return states.try_for_each(|(state, &group)| {
                self.states[group as usize].merge(function, state, &mut self.memory_tracker)
            });
        }
        let (theirs, mut remapped_keys) = (other.seen.keys(), KeyBuffer::default());
        for position in 0..theirs.len() {
            let (group, value) = split_group_id(theirs.get(position));
            if value != NULL_KEY {
                remapped_keys.add_bytes(&groups[group as usize].to_le_bytes());
                remapped_keys.add_bytes(value);
                remapped_keys.finish_key();
            }
            if remapped_keys.is_full() || position + 1 == theirs.len() {
                self.cx.state.context.check_cancelled()?;
                self.seen.intern_all(&remapped_keys, |position, _, is_new| match is_new {
                    true => self.states[split_group_id(remapped_keys.get(position)).0 as usize].update(
                        function,
                        &COUNT_PLACEHOLDER,
                        1,
                        &mut self.memory_tracker,
                    ),
                    false => Ok(()),
                })?;
                remapped_keys.clear();
            }
        }
        Ok(())
    }

    /// Returns the result for `group` and consumes its state.
    pub fn finish(&mut self, group: usize) -> Result<Datum> {
        std::mem::replace(&mut self.states[group], AggregateState::Count(0)).finish(self.aggregate.kind)
    }
}

/// Placeholder for a non-null value that is only counted.
const COUNT_PLACEHOLDER: Datum = Datum::Bool(true);

fn update_rows(
    cx: QueryContext<'_>,
    Aggregate { kind: function, arguments, .. }: &Aggregate,
    vector: &ValueVector<'_>,
    batch: &RowBatch,
    groups: &[u32],
    states: &mut [AggregateState],
    memory_tracker: &mut MemoryTracker,
) -> Result<()> {
    for (row, &group) in groups.iter().enumerate() {
        let (state, multiplicity) = (&mut states[group as usize], batch.get_multiplicity(row));
        // One arm per numeric type, so that each inlined update is specialized for its type.
        match vector.get_array_for_row(row) {
            Some(_) if *function == AggregateKind::Count => {
                state.update(*function, &COUNT_PLACEHOLDER, multiplicity, memory_tracker)?
            }
            Some(TypedArray::Int(ints)) => {
                state.update(*function, &Datum::Int(ints[row]), multiplicity, memory_tracker)?
            }
            Some(TypedArray::Float(floats)) => {
                state.update(*function, &Datum::Float(floats[row]), multiplicity, memory_tracker)?
            }
            _ => match cx.evaluate_operand(&arguments[0], &cx.get_row(batch, row), &mut OperandSlot::default())? {
                Datum::Null => {}
                value => state.update(*function, value, multiplicity, memory_tracker)?,
            },
        }
    }
    Ok(())
}

#[derive(Clone)]
enum AggregateState {
    Count(u64),
    /// Integers are summed separately from floats to remain exact.
    Sum {
        ints: i128,
        floats: Option<f64>,
    },
    Mean {
        count: f64,
        sum: f64,
    },
    /// The sum or mean of durations. It replaces an empty `Sum` or `Mean`.
    Durations {
        count: u64,
        sum: Box<Duration>,
    },
    MinMax(Datum),
    List(Vec<Datum>),
    Variance(VarianceState),
    Percentile(Vec<Datum>, f64),
}

/// A running mean and sum of squared deviations (Welford's and Chan's algorithms).
#[derive(Clone, Default)]
struct VarianceState {
    count: f64,
    mean: f64,
    squared_deviations: f64,
}

impl VarianceState {
    fn merge(&mut self, other: Self) {
        if other.count > 0.0 {
            let deviation = other.mean - self.mean;
            self.count += other.count;
            self.mean += deviation * other.count / self.count;
            self.squared_deviations += other.squared_deviations + other.count * deviation * (other.mean - self.mean);
        }
    }
}

impl AggregateState {
    fn new(function: AggregateKind) -> Self {
        use AggregateKind::*;
        match function {
            Count => Self::Count(0),
            Sum => Self::Sum { ints: 0, floats: None },
            Average => Self::Mean { count: 0.0, sum: 0.0 },
            Min | Max => Self::MinMax(Datum::Null),
            Collect => Self::List(Vec::new()),
            SampleStdDev | PopulationStdDev => Self::Variance(VarianceState::default()),
            ContinuousPercentile | DiscretePercentile => Self::Percentile(Vec::new(), 0.0),
        }
    }

    /// Accumulates the non-null `value`, `multiplicity` times.
    #[inline(always)]
    fn update(
        &mut self,
        function: AggregateKind,
        value: &Datum,
        multiplicity: u64,
        memory_tracker: &mut MemoryTracker,
    ) -> Result<()> {
        let number =
            || value.as_number().ok_or_else(|| value.make_type_error(&format!("{}()", function.name()), "numbers"));
        match self {
            Self::Count(count) => *count = count.saturating_add(multiplicity),
            Self::Sum { .. } | Self::Mean { .. } if let Some(duration) = as_duration(value) => {
                self.add_duration(function, duration, multiplicity)?
            }
            Self::Durations { .. } => self.add_duration(
                function,
                as_duration(value).ok_or_else(|| mixed_types_error(function))?,
                multiplicity,
            )?,
            Self::Sum { ints, floats } => match *value {
                Datum::Int(int) => {
                    *ints = ints.checked_add(i128::from(int) * i128::from(multiplicity)).ok_or_else(overflow_error)?;
                }
                _ => *floats.get_or_insert(0.0) += number()? * multiplicity as f64,
            },
            Self::Mean { count, sum } => {
                (*count, *sum) = (*count + multiplicity as f64, *sum + number()? * multiplicity as f64)
            }
            Self::MinMax(extremum) => {
                if extremum.is_null()
                    || (if function == AggregateKind::Min { value < extremum } else { value > extremum })
                {
                    *extremum = value.clone();
                }
            }
            Self::Variance(variance) => {
                variance.merge(VarianceState { count: multiplicity as f64, mean: number()?, squared_deviations: 0.0 })
            }
            Self::List(values) | Self::Percentile(values, _) => {
                if function != AggregateKind::Collect {
                    number()?;
                }
                // Charged twice, because the list is copied when it is finished.
                memory_tracker.charge_bytes(size_of::<Datum>() + value.estimate_memory_bytes())?;
                values.push(value.clone());
            }
        }
        Ok(())
    }

    #[cold]
    fn add_duration(&mut self, function: AggregateKind, duration: Duration, multiplicity: u64) -> Result<()> {
        let sum = duration.checked_mul(Amount::Int(multiplicity.try_into().map_err(|_| overflow_error())?))?;
        self.merge_durations(function, multiplicity, sum)
    }

    fn merge_durations(&mut self, function: AggregateKind, other_count: u64, other_sum: Duration) -> Result<()> {
        match self {
            Self::Durations { count, sum } => {
                (*count, **sum) = (count.saturating_add(other_count), sum.checked_add(other_sum)?)
            }
            _ if self.is_empty_total() => *self = Self::Durations { count: other_count, sum: Box::new(other_sum) },
            _ => return Err(mixed_types_error(function)),
        }
        Ok(())
    }

    fn is_empty_total(&self) -> bool {
        matches!(self, Self::Sum { ints: 0, floats: None } | Self::Mean { count: 0.0, .. })
    }

    /// Returns the state for all of `array`, or `None` if `function` has no fast path for its type.
    fn from_array(function: AggregateKind, array: &TypedArray<'_>) -> Option<Self> {
        use AggregateKind::*;
        let mean = |count: usize, sum| Self::Mean { count: count as f64, sum };
        let total = |ints: &[i64]| ints.iter().copied().map(i128::from).sum::<i128>();
        Some(match (function, array) {
            (Sum, TypedArray::Int(ints)) => Self::Sum { ints: total(ints), floats: None },
            (Sum, TypedArray::Float(floats)) => Self::Sum { ints: 0, floats: Some(floats.iter().sum()) },
            (Average, TypedArray::Int(ints)) => mean(ints.len(), total(ints) as f64),
            (Average, TypedArray::Float(floats)) => mean(floats.len(), floats.iter().sum()),
            (Min, TypedArray::Int(ints)) => Self::MinMax(ints.iter().copied().min().into()),
            (Max, TypedArray::Int(ints)) => Self::MinMax(ints.iter().copied().max().into()),
            (Min, TypedArray::String(texts)) => Self::MinMax(texts.iter().copied().min().into()),
            (Max, TypedArray::String(texts)) => Self::MinMax(texts.iter().copied().max().into()),
            _ => return None,
        })
    }

    fn merge(&mut self, function: AggregateKind, other: Self, memory_tracker: &mut MemoryTracker) -> Result<()> {
        match (self, other) {
            (state, Self::Count(count)) => state.update(function, &COUNT_PLACEHOLDER, count, memory_tracker)?,
            (_, Self::MinMax(Datum::Null)) => {}
            (state, Self::MinMax(extremum)) => state.update(function, &extremum, 1, memory_tracker)?,
            (Self::Sum { ints, floats }, Self::Sum { ints: other_ints, floats: other_floats }) => {
                *ints = ints.checked_add(other_ints).ok_or_else(overflow_error)?;
                *floats = floats.iter().copied().chain(other_floats).reduce(|a, b| a + b);
            }
            (Self::Mean { count, sum }, Self::Mean { count: other_count, sum: other_sum }) => {
                (*count, *sum) = (*count + other_count, *sum + other_sum)
            }
            (state, Self::Durations { count, sum }) => state.merge_durations(function, count, *sum)?,
            (Self::Durations { .. }, other) if other.is_empty_total() => {}
            (Self::Durations { .. }, _) => return Err(mixed_types_error(function)),
            (Self::Variance(variance), Self::Variance(other)) => variance.merge(other),
            _ => unreachable!("aggregates that buffer their values are not parallelized"),
        }
        Ok(())
    }

    fn finish(self, function: AggregateKind) -> Result<Datum> {
        Ok(match self {
            Self::Count(count) => Datum::Int(count.try_into().map_err(|_| overflow_error())?),
            Self::Sum { ints, floats: Some(floats) } => Datum::Float(floats + ints as f64),
            Self::Sum { ints, floats: None } => Datum::Int(ints.try_into().map_err(|_| overflow_error())?),
            Self::Mean { count, sum } => (count > 0.0).then(|| sum / count).into(),
            Self::Durations { sum, .. } if function == AggregateKind::Sum => from_duration(*sum),
            Self::Durations { count, sum } => {
                from_duration(sum.checked_div(Amount::Int(count.try_into().map_err(|_| overflow_error())?))?)
            }
            Self::MinMax(extremum) => extremum,
            Self::List(values) => Datum::from(values).check_depth()?,
            Self::Variance(VarianceState { count, squared_deviations, .. }) => {
                let degrees_of_freedom = if function == AggregateKind::SampleStdDev { count - 1.0 } else { count };
                Datum::Float(if degrees_of_freedom > 0.0 {
                    (squared_deviations / degrees_of_freedom).sqrt()
                } else {
                    0.0
                })
            }
            Self::Percentile(values, _) if values.is_empty() => Datum::Null,
            Self::Percentile(mut values, fraction) if function == AggregateKind::DiscretePercentile => {
                let rank = ((fraction * values.len() as f64).ceil() as usize).max(1);
                values.select_nth_unstable(rank - 1).1.clone()
            }
            Self::Percentile(mut values, fraction) => {
                let position = fraction * (values.len() - 1) as f64;
                let mut value_at_rank =
                    |rank: f64| values.select_nth_unstable(rank as usize).1.as_number().unwrap_or(f64::NAN);
                let (below, above) = (value_at_rank(position.floor()), value_at_rank(position.ceil()));
                Datum::Float(if below == above { below } else { below + position.fract() * (above - below) })
            }
        })
    }
}

fn mixed_types_error(function: AggregateKind) -> Error {
    Error::query(format!("{}() cannot combine durations with other values", function.name()))
        .with_code("TypeError.InvalidArgumentType")
}

fn to_percentile_fraction(fraction: &Datum) -> Result<f64> {
    match fraction.as_number().ok_or_else(|| fraction.make_type_error("a percentile", "a number"))? {
        fraction @ 0.0..=1.0 => Ok(fraction),
        other => {
            let message = format!("a percentile must be between 0 and 1, but is {other}");
            Err(Error::query(message).with_code("ArgumentError.NumberOutOfRange"))
        }
    }
}
