//! What an entry holds once it is opened: a list of updates, compressed.

use belfry_domain::Stamp;
use belfry_sync_proto::{Blob, decode, encode};
use serde::{Deserialize, Serialize};

use super::{Damage, limits, seen::Seen};
use crate::store::{Name, Record};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Update {
    pub(crate) name: Name,
    pub(super) content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Content {
    /// One Automerge change to a generation.
    Change { generation: u64, change: Blob },
    /// A generation with all its history.
    Whole(Record),
    /// Part of the [`horizon`](super::horizon), under an empty name.
    Horizon(Seen),
}

impl Update {
    pub(super) fn horizon(seen: Seen) -> Self {
        Self { name: Name::default(), content: Content::Horizon(seen) }
    }

    pub(crate) fn is_document(&self) -> bool {
        !matches!(self.content, Content::Horizon(_))
    }

    pub(crate) fn pack<'a>(updates: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        lz4_flex::compress_prepend_size(&encode(&updates.into_iter().collect::<Vec<_>>()))
    }

    pub(crate) fn unpack(packed: &[u8]) -> Result<Vec<Self>, Damage> {
        let (size, compressed) = lz4_flex::block::uncompressed_size(packed).map_err(Damage::new)?;
        if size > limits::UNPACKED_BYTES {
            return Err(Damage::new("an entry that expands past the limit"));
        }
        decode(&lz4_flex::decompress(compressed, size).map_err(Damage::new)?).map_err(Damage::new)
    }

    pub(crate) fn size(&self) -> usize {
        self.name.id.len()
            + match &self.content {
                Content::Change { change, .. } => change.len(),
                Content::Whole(record) => record.summary.len() + record.history.len(),
                Content::Horizon(seen) => size_of::<Stamp>() * seen.stamps().len(),
            }
    }
}
