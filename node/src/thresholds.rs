//! The counts at which the node sheds, sweeps or pauses. They trade space for work, and no promise depends on
//! them: the simulator runs with ones so small that a short story crosses them all.

use belfry_sync_proto::limits::{APPENDS_IN_FLIGHT, BATCH_BYTES};

#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// A generation ends after about this many changes, since every write stores them all again.
    pub changes: u64,
    /// Past writers that a document remembers by itself, before it leaves them to the horizon.
    pub past_writers: usize,
    /// Expiry, pruning and raising the horizon run once in this many writes, so that each pays for many.
    pub writes_per_sweep: u32,
    /// Shelves that expire keep their stated number of documents, divided by this.
    pub retention_divisor: usize,
    /// Past this the outbox is dropped for whole documents, so a long time offline costs no more than the data.
    pub outbox_bytes: u64,
    /// Holds a busy board of a few thousand rows.
    pub cache_bytes: usize,
    /// Weighing the cache takes longer than a write does.
    pub uses_per_trim: u64,
    /// Merged documents that may wait for a later commit.
    pub unstored_merges: usize,
    /// An entry or a chunk is full at this size.
    pub batch_bytes: usize,
    /// About as many of the smallest documents as fill a batch.
    pub page_names: u32,
    /// As many writers of the horizon as fill one.
    pub page_writers: u32,
    pub appends_in_flight: usize,
    /// Few, since a new write must queue behind them.
    pub chunks_in_flight: usize,
    /// A joiner loads a checkpoint much faster than it replays changes, so past this many it gets a fresh one.
    pub replay_on_join: u64,
    /// A viewer's ledger holds between this many commands and twice as many.
    pub commands_remembered: usize,
    /// With one more notification's worth, at the largest size, they fit a frame beside the largest entry.
    pub push_orders_per_entry: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            changes: 16,
            past_writers: 16,
            writes_per_sweep: 256,
            retention_divisor: 1,
            outbox_bytes: 32 << 20,
            cache_bytes: 12 << 20,
            uses_per_trim: 512,
            unstored_merges: 256,
            batch_bytes: BATCH_BYTES,
            page_names: 512,
            page_writers: 16_384,
            appends_in_flight: APPENDS_IN_FLIGHT,
            chunks_in_flight: 4,
            replay_on_join: 1000,
            commands_remembered: 32,
            push_orders_per_entry: 400,
        }
    }
}
