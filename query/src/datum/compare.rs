//! The three relations between values: `=` and `<`, which use three-valued logic, and the total order of `ORDER BY`,
//! whose equality is that of `DISTINCT`.

use std::cmp::Ordering;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use surmise_temporal::TemporalKind;

use super::collection::Collection;
use super::{Datum, get_map_value};

/// The number of high bits of an abbreviated key that hold the type rank.
const TYPE_RANK_BITS: u32 = 4;
/// Integers of a smaller magnitude have distinct abbreviated keys.
const EXACT_KEY_INT_LIMIT: u64 = 1 << 48;

/// The result of `<`, `<=`, `>` or `>=`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Ordered(Ordering),
    /// A NaN: every comparison is false.
    Unordered,
    /// A null, or incomparable types: every comparison is null.
    Unknown,
}

/// Compares exactly, even where casting `int` to `f64` rounds. Returns `None` for NaN.
#[inline]
fn compare_int_with_float(int: i64, float: f64) -> Option<Ordering> {
    (int as f64).partial_cmp(&float).map(|order| order.then_with(|| i128::from(int).cmp(&(float as i128))))
}

fn all_equal(results: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for result in results {
        match result {
            Some(false) => return result,
            None => all = None,
            Some(true) => {}
        }
    }
    all
}

/// The results of one comparison for the pairs of large nested collections that it has visited. Without it, values that
/// share their items would take exponential time.
struct ComparisonCache<R>(FxHashMap<[usize; 2], R>);

impl<R: Copy> ComparisonCache<R> {
    fn new() -> Self {
        Self(FxHashMap::default())
    }

    fn get_or_compare<T>(&mut self, a: &Collection<T>, b: &Collection<T>, compare: impl FnOnce(&mut Self) -> R) -> R {
        const MIN_CACHED_ELEMENTS: u32 = 256;
        if a.shape().depth == 1 || a.shape().element_count < MIN_CACHED_ELEMENTS {
            return compare(self);
        }
        let key = [a.address(), b.address()];
        if let Some(&result) = self.0.get(&key) {
            return result;
        }
        let result = compare(self);
        self.0.insert(key, result);
        result
    }
}

impl Datum {
    /// The operator `=`. `None` is null.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        use Datum::*;
        match (self, other) {
            (String(a), String(b)) => Some(a == b),
            (Null, _) | (_, Null) => None,
            (Int(_) | Float(_), Int(_) | Float(_)) => Some(self.compare(other) == Comparison::Ordered(Ordering::Equal)),
            (List(_), List(_)) | (Map(_), Map(_)) => self.equals_nested(other, &mut ComparisonCache::new()),
            _ => Some(self == other),
        }
    }

    fn equals_nested(&self, other: &Self, cache: &mut ComparisonCache<Option<bool>>) -> Option<bool> {
        use Datum::*;
        match (self, other) {
            (List(a), List(b)) if a.len() == b.len() => cache.get_or_compare(a, b, |cache| {
                all_equal(a.iter().zip(b.iter()).map(|(a, b)| a.equals_nested(b, cache)))
            }),
            (Map(a), Map(b)) if a.len() == b.len() => cache.get_or_compare(a, b, |cache| {
                all_equal(
                    a.iter().map(|(key, a)| get_map_value(b, key).map_or(Some(false), |b| a.equals_nested(b, cache))),
                )
            }),
            (List(_), List(_)) | (Map(_), Map(_)) => Some(false),
            _ => self.equals(other),
        }
    }

    /// The operators `<`, `<=`, `>` and `>=`.
    pub(crate) fn compare(&self, other: &Self) -> Comparison {
        use Datum::*;
        let order = match (self, other) {
            (Int(a), Int(b)) => Some(a.cmp(b)),
            (Float(a), Float(b)) => a.partial_cmp(b),
            (Int(a), Float(b)) => compare_int_with_float(*a, *b),
            (Float(a), Int(b)) => compare_int_with_float(*b, *a).map(Ordering::reverse),
            (String(a), String(b)) => Some(a.cmp(b)),
            (Bool(a), Bool(b)) => Some(a.cmp(b)),
            (Node(a), Node(b)) | (Edge(a), Edge(b)) => Some(a.cmp(b)),
            // Durations have no order, because months and days vary in length.
            (Temporal(a), Temporal(b)) if a.kind() == b.kind() && a.kind() != TemporalKind::Duration => Some(a.cmp(b)),
            (List(_), List(_)) => return self.compare_nested(other, &mut ComparisonCache::new()),
            _ => return Comparison::Unknown,
        };
        order.map_or(Comparison::Unordered, Comparison::Ordered)
    }

    fn compare_nested(&self, other: &Self, cache: &mut ComparisonCache<Comparison>) -> Comparison {
        let (Self::List(a), Self::List(b)) = (self, other) else { return self.compare(other) };
        cache.get_or_compare(a, b, |cache| {
            let mut pairs = a.iter().zip(b.iter()).map(|(a, b)| a.compare_nested(b, cache));
            let difference = pairs.find(|&pair| pair != Comparison::Ordered(Ordering::Equal));
            difference.unwrap_or(Comparison::Ordered(a.len().cmp(&b.len())))
        })
    }

    /// Returns a sort key that is monotonic in the total order, so that it decides most comparisons.
    pub fn to_abbreviated_key(&self) -> u64 {
        let prefix = match (self, self.as_number()) {
            (Self::String(text), _) => {
                u64::from_be_bytes(std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0)))
            }
            (Self::Temporal(temporal), _) => {
                // The kind, then the time in units of about a second. Longer durations saturate.
                const TIME_BITS: u32 = 57;
                let time = ((temporal.to_nanoseconds() >> 30) + (1 << (TIME_BITS - 1))).clamp(0, (1 << TIME_BITS) - 1);
                ((temporal.kind() as u64) << TIME_BITS | time as u64) << TYPE_RANK_BITS
            }
            (_, Some(number)) if number < 0.0 => !number.to_bits(),
            (_, Some(number)) if number >= 0.0 => number.to_bits() | 1 << 63,
            _ => 0,
        };
        u64::from(self.type_rank()) << (u64::BITS - TYPE_RANK_BITS) | prefix >> TYPE_RANK_BITS
    }

    /// Among the values for which this returns true, equal abbreviated keys imply equal values.
    pub fn has_exact_abbreviated_key(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Int(int) => int.unsigned_abs() < EXACT_KEY_INT_LIMIT,
            Self::String(text) => text.len() < 8 && !text.ends_with('\0'),
            _ => false,
        }
    }

    fn type_rank(&self) -> u8 {
        match self {
            Self::Map(_) => 0,
            Self::Node(_) => 1,
            Self::Edge(_) => 2,
            Self::Proposed(_) => 3,
            Self::List(_) => 4,
            Self::Path(_) => 5,
            Self::Temporal(_) => 6,
            Self::String(_) => 7,
            Self::Bool(_) => 8,
            Self::Float(float) if float.is_nan() => 10,
            Self::Int(_) | Self::Float(_) => 9,
            Self::Null => 11,
        }
    }
}

pub(crate) fn sorted_by_key(entries: &[(Arc<str>, Datum)]) -> Vec<&(Arc<str>, Datum)> {
    let mut sorted: Vec<_> = entries.iter().collect();
    sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    sorted
}

impl Ord for Datum {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) if let Some(order) = a.partial_cmp(b) => order,
            _ => self.cmp_slow_path(other),
        }
    }
}

impl Datum {
    /// Kept out of `cmp`, so that comparing two numbers is inlined.
    fn cmp_slow_path(&self, other: &Self) -> Ordering {
        use Datum::*;
        match (self, other) {
            (String(a), String(b)) if Arc::ptr_eq(a, b) => Ordering::Equal,
            (String(a), String(b)) => a.cmp(b),
            (List(_), List(_)) | (Map(_), Map(_)) => self.cmp_nested(other, &mut ComparisonCache::new()),
            (Path(a), Path(b)) => a.cmp(b),
            (Temporal(a), Temporal(b)) => a.cmp(b),
            (Proposed(a), Proposed(b)) => a.identity_key().cmp(&b.identity_key()),
            _ => match self.compare(other) {
                Comparison::Ordered(order) => order,
                _ => self.type_rank().cmp(&other.type_rank()),
            },
        }
    }

    fn cmp_nested(&self, other: &Self, cache: &mut ComparisonCache<Ordering>) -> Ordering {
        match (self, other) {
            (Self::List(a), Self::List(b)) => cache.get_or_compare(a, b, |cache| {
                let mut orders = a.iter().zip(b.iter()).map(|(a, b)| a.cmp_nested(b, cache));
                orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
            }),
            (Self::Map(a), Self::Map(b)) => cache.get_or_compare(a, b, |cache| {
                let pairs = sorted_by_key(a).into_iter().zip(sorted_by_key(b));
                let mut orders = pairs.map(|(a, b)| a.0.cmp(&b.0).then_with(|| a.1.cmp_nested(&b.1, cache)));
                orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
            }),
            _ => self.cmp(other),
        }
    }
}

impl PartialOrd for Datum {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Datum {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) => Arc::ptr_eq(a, b) || a == b,
            (Self::Node(a), Self::Node(b)) => a == b,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Datum {}
