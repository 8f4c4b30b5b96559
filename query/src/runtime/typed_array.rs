//! The values of an expression for a batch of rows, in an array of one type.

use crate::datum::Datum;

/// One value per row. The value of a fallback row is unspecified.
#[derive(Clone)]
pub(crate) enum TypedArray<'a> {
    Boolean(Vec<bool>),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Node(&'a [u32]),
    String(Vec<&'a str>),
    /// Lists of equal length, as one array per list position.
    List(Vec<TypedArray<'a>>),
}

impl TypedArray<'_> {
    pub fn get_datum(&self, row: usize) -> Datum {
        match self {
            Self::Boolean(booleans) => booleans[row].into(),
            Self::Int(ints) => ints[row].into(),
            Self::Float(floats) => floats[row].into(),
            Self::Node(nodes) => Datum::Node(nodes[row]),
            Self::String(texts) => texts[row].into(),
            Self::List(items) => items.iter().map(|item| item.get_datum(row)).collect(),
        }
    }
}
