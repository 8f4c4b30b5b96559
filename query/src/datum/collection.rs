//! [`Collection`]: the shared items of a list or a map, with their shape.
//!
//! Collections share their items, so `[a, a]` repeated 60 times is small in memory but has 2^60 elements. The shape is
//! computed once, on construction, so that nothing has to traverse a value to learn that it is too deep or too large.

use std::ops::Deref;

use triomphe::{Arc, HeaderSlice};

/// The size of a value with all its nested lists and maps expanded. A scalar's is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shape {
    /// The number of levels of lists and maps.
    pub depth: u32,
    /// The number of elements at all levels, saturating.
    pub element_count: u32,
}

/// An item of a [`Collection`].
pub trait HasShape {
    fn shape(&self) -> Shape;
}

/// A map entry.
impl<K, V: HasShape> HasShape for (K, V) {
    #[inline]
    fn shape(&self) -> Shape {
        self.1.shape()
    }
}

/// An immutable slice. Cloning shares it.
#[derive(Clone, Debug)]
pub struct Collection<T>(Arc<HeaderSlice<Shape, [T]>>);

impl<T> Collection<T> {
    #[inline]
    pub fn shape(&self) -> Shape {
        self.0.header
    }

    /// Returns an address that identifies this collection and its clones while any of them is alive.
    #[inline]
    pub fn address(&self) -> usize {
        std::ptr::from_ref(&self.0.header).addr()
    }

    pub fn reference_count(&self) -> usize {
        Arc::strong_count(&self.0)
    }
}

impl<T: Clone + Default> Collection<T> {
    /// Returns the items, which are moved unless the collection is shared.
    pub fn into_items(mut self) -> impl Iterator<Item = T> {
        (0..self.len()).map(move |index| match Arc::get_mut(&mut self.0) {
            Some(unique) => std::mem::take(&mut unique.slice[index]),
            None => self[index].clone(),
        })
    }
}

impl<T: HasShape> Default for Collection<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> Deref for Collection<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0.slice
    }
}

impl<T: HasShape> From<Vec<T>> for Collection<T> {
    fn from(items: Vec<T>) -> Self {
        let flat = Shape { depth: 1, element_count: items.len().try_into().unwrap_or(u32::MAX) };
        let shape = items.iter().map(T::shape).fold(flat, |total, item| Shape {
            depth: total.depth.max(item.depth + 1),
            element_count: total.element_count.saturating_add(item.element_count),
        });
        Self(Arc::from_header_and_vec(shape, items))
    }
}

impl<T: HasShape> FromIterator<T> for Collection<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}
