//! Uploading the horizon and every document, so that the relay can drop the log behind them.
//!
//! Documents are read a page at a time while the node goes on working, so later pages may hold more than the
//! cursor covers. That is safe because a page is read only when all of this machine's writes have been sent:
//! whatever a checkpoint holds is also in the log. A [full](super::full) account's checkpoint is the exception, and
//! takes the log's place.

use std::collections::VecDeque;

use belfry_sync_proto::{Cursor, DeviceFrame, Purpose};

use super::session::{Barrier, Session};
use crate::{
    Name, StoreError,
    engine::State,
    replica::{Replica, Update},
};

#[derive(Default)]
pub(super) struct Upload {
    begun: Option<Barrier>,
    /// Where the log had been read to when the first page was.
    covers: Option<Cursor>,
    next: Page,
    chunks: u32,
    bytes: u64,
    in_flight: VecDeque<Barrier>,
}

/// Each follows a writer or a name.
enum Page {
    Horizon(Option<u64>),
    Documents(Name),
}

impl Default for Page {
    fn default() -> Self {
        Self::Horizon(None)
    }
}

impl Page {
    /// The next updates, or `None` at the end.
    async fn read(&mut self, replica: &mut Replica) -> Result<Option<Vec<Update>>, StoreError> {
        loop {
            match self {
                Self::Horizon(after) => match replica.horizon_page(*after).await? {
                    Some((update, last)) => {
                        *after = Some(last);
                        return Ok(Some(vec![update]));
                    }
                    None => *self = Self::Documents(Name::default()),
                },
                Self::Documents(after) => {
                    let page = replica.page(after, false).await?;
                    let Some(last) = page.last() else { return Ok(None) };
                    *after = last.name.clone();
                    let page = replica.without_old_tombstones(page).await?;
                    if !page.is_empty() {
                        return Ok(Some(page));
                    }
                }
            }
        }
    }
}

impl Session {
    pub(super) fn begin_checkpoint(&mut self) {
        self.upload.get_or_insert_default();
    }

    /// Begins one that covers all that has been written so far, in place of any that is under way.
    pub(super) fn restart_checkpoint(&mut self) {
        self.upload = Some(Upload::default());
    }

    pub(super) async fn upload_checkpoint(&mut self, state: &mut State) -> Result<(), StoreError> {
        let Some(mut upload) = self.upload.take() else { return Ok(()) };
        upload.in_flight.retain(|&barrier| !self.has_passed(barrier));
        state.replica.seal();
        if upload.begun.is_none() && self.has_sent_all(state) {
            upload.begun = Some(self.barrier(state));
        }
        let window = state.replica.thresholds.chunks_in_flight;
        while upload.in_flight.len() < window && self.may_read_page(&upload, state) {
            let Some(covers) = upload.covers.or(self.cursor) else { return Ok(()) };
            if upload.covers.replace(covers).is_none() {
                state.replica.progress.since_checkpoint = 0;
                self.before_replacing(state).await?;
            }
            let Some(page) = upload.next.read(&mut state.replica).await? else {
                state.send(DeviceFrame::Checkpoint { chunks: upload.chunks, covers });
                self.after_replacing(state);
                return Ok(());
            };
            let Some(chunk) = self.seal(state, Purpose::Entry, &Update::pack(&page)) else { return Ok(()) };
            upload.bytes += chunk.body.len() as u64;
            if self.full.as_ref().is_some_and(|full| upload.bytes > full.quota) {
                return Ok(());
            }
            state.send(DeviceFrame::Chunk { index: upload.chunks, chunk });
            upload.in_flight.push_back(self.barrier(state));
            upload.chunks += 1;
        }
        self.upload = Some(upload);
        Ok(())
    }

    /// The first page also waits for this machine's writes so far to be acknowledged, so that its cursor is recent.
    fn may_read_page(&self, upload: &Upload, state: &State) -> bool {
        self.has_sent_all(state) && upload.begun.is_some_and(|barrier| self.has_passed(barrier))
    }

    /// All that the relay will take.
    fn has_sent_all(&self, state: &State) -> bool {
        self.has_sent(state.replica.outbox.end()) || (self.can_seal() && self.full.is_some())
    }
}
