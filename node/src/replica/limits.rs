//! Bounds on documents. `docs/limits.md` lists those that users can meet.

use belfry_domain::Fields;

/// Holds a large linked file. With its history it must still fit one entry.
pub(crate) const DOCUMENT_BYTES: usize = 2 << 20;
/// What one machine may put in a document.
pub(crate) const KEYS: usize = 20_000;
/// What a change may set: several machines may each have filled a document.
pub(super) const FIELDS: usize = 8 * KEYS;
pub(crate) const ID_BYTES: usize = 1024;

pub(super) const HISTORY_SLACK: usize = 64 << 10;
/// Far beyond honest use, and far from overflow.
pub(super) const STAMP: u64 = 1 << 60;
pub(super) const GENERATION: u64 = 1 << 48;

/// The most that an entry may expand to.
pub(super) const UNPACKED_BYTES: usize = 64 << 20;

pub(crate) fn size(fields: &Fields) -> usize {
    fields.cells().map(|(key, cell)| key.len() + cell.json.len()).sum()
}
