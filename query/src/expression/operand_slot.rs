//! Temporary storage for an operand, so that operators can take references.

use std::mem::ManuallyDrop;

use surmise_storage::Value as Stored;

use crate::datum::Datum;

/// Holds one value. A stored string is borrowed without updating its reference count, which threads would contend for.
#[derive(Default)]
pub(crate) struct OperandSlot {
    owned: Datum,
    borrowed: ManuallyDrop<Datum>,
}

impl OperandSlot {
    #[inline(always)]
    pub(super) fn owned_mut(&mut self) -> &mut Datum {
        &mut self.owned
    }

    #[inline(always)]
    pub(super) fn store_owned(&mut self, value: Datum) -> &Datum {
        self.owned = value;
        &self.owned
    }

    #[inline(always)]
    pub(super) fn borrow_stored<'a>(&'a mut self, stored: &'a Stored) -> &'a Datum {
        let Stored::String(text) = stored else { return self.store_owned(stored.into()) };
        // SAFETY: the copy is never dropped or moved out, and is read only through a reference that `stored` outlives.
        self.borrowed = ManuallyDrop::new(Datum::String(unsafe { std::ptr::read(text) }));
        &self.borrowed
    }
}
