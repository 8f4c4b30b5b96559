//! A set of ids, as a table of one chunk.

use std::sync::LazyLock;

use rkyv::util::AlignedVec;
use roaring::RoaringBitmap;
use surmise_common::{Error, Result};

use super::{Chunk, TableId, Tables};
use crate::codec::{Codec, copy_aligned};
use crate::format::chunks::SetEdit;

#[derive(Clone, Default)]
pub(crate) struct IdSet(pub RoaringBitmap);

impl Codec for IdSet {
    fn encode(&self) -> Result<AlignedVec> {
        let mut bytes = Vec::with_capacity(self.0.serialized_size());
        self.0.serialize_into(&mut bytes)?;
        Ok(copy_aligned(&bytes))
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        RoaringBitmap::deserialize_from(&bytes[..]).map(Self).map_err(Error::damaged)
    }
}

impl Chunk for IdSet {
    type Edit = SetEdit;

    fn apply(&mut self, SetEdit { id, is_member }: SetEdit) {
        if is_member {
            self.0.insert(id);
        } else {
            self.0.remove(id);
        }
    }
}

impl Tables {
    #[inline]
    pub fn get_id_set(&self, id: TableId) -> Result<&RoaringBitmap> {
        static EMPTY: LazyLock<RoaringBitmap> = LazyLock::new(RoaringBitmap::new);
        Ok(self.view_table(id).get::<IdSet>(0)?.map_or_else(|| &*EMPTY, |set| &set.0))
    }

    /// Inserts or removes `id`, according to `is_member`. Returns whether the set changed.
    pub fn set_membership(&mut self, table: TableId, id: u32, is_member: bool) -> Result<bool> {
        let changed = self.get_id_set(table)?.contains(id) != is_member;
        if changed {
            self.apply_edit::<IdSet>(table, 0, SetEdit { id, is_member })?;
            if is_member {
                self.record_addition(table, id);
            }
        }
        Ok(changed)
    }
}
