//! Reports that could not be delivered in time, one to a file, until the engine is next called.
//!
//! Any process may add one without the home's lock. Whoever has the engine carries them out, oldest first, before
//! any call, so a report that was spooled comes before whatever its sender's successors say.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use belfry_domain::work::Receipts;
use serde_json::value::RawValue;

use super::Clock;
use crate::{
    Engine, Home, HomeError,
    actions::{Action, ActionError, Caller, work::Record},
    engine::{Call, Input, Output},
    home::{blame, fingerprint, private_folder},
};

pub struct Spool {
    folder: PathBuf,
}

impl Spool {
    /// Its folder in the home.
    pub const NAME: &str = "spool";

    pub fn of(home: &Home) -> Self {
        Self { folder: home.path().join(Self::NAME) }
    }

    /// Returns once the report is on disk.
    pub fn put(&self, record: Record) -> Result<(), HomeError> {
        let row = fingerprint(record.report.row().unwrap_or_default().as_bytes());
        let name = format!("{:020}-{:016x}.{row}", record.at.as_microsecond(), record.key);
        let put = || {
            private_folder(&self.folder)?;
            let mut draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(&self.folder)?;
            draft.write_all(&serde_json::to_vec(&Record { late: true, ..record })?)?;
            // Named before it is flushed, since an agent may kill its hook sooner than a busy disk answers.
            draft.persist(self.folder.join(name))?.sync_all()?;
            self.trim();
            self.folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
        };
        put().map_err(blame(&self.folder))
    }

    /// The reports' files, oldest first. Drafts that were abandoned are deleted on the way.
    pub(super) fn waiting(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if !entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes()) {
                files.push(entry.path());
            } else if age(&entry.path()).is_some_and(|age| age > DRAFT_LIFETIME) {
                let _ = fs::remove_file(entry.path());
            }
        }
        files.sort();
        files
    }

    /// Has the engine carry out these files, and deletes them. If its database fails, the rest stay for next time.
    pub(super) async fn drain(
        &self,
        files: &[PathBuf],
        engine: &mut Engine,
        clock: &Clock,
        emit: &mut (dyn FnMut(Output) + Send),
    ) {
        for batch in files.chunks(BATCH) {
            let mut has_failed = false;
            let mut sort = |output| match output {
                Output::Reply(CALL, Ok(_)) => {}
                Output::Reply(CALL, Err(ActionError::Store(_))) => has_failed = true,
                Output::Reply(CALL, Err(error)) => tracing::warn!(%error, "a spooled report was refused"),
                other => emit(other),
            };
            engine
                .step(batch.iter().filter_map(|file| call(file)).collect(), clock.moment(), &mut sort)
                .await;
            if has_failed {
                return;
            }
            // Flushed, so that a power cut brings back no more reports than there are receipts for.
            batch.iter().for_each(|file| _ = fs::remove_file(file));
            let _ = File::open(&self.folder).and_then(|folder| folder.sync_all());
        }
    }

    /// Takes the oldest reports of the fullest rows, so that a busy chat does not push out a quiet one's question.
    fn trim(&self) {
        let files = self.waiting();
        let mut rows = BTreeMap::<_, (u64, Vec<_>)>::new();
        for file in files.iter().rev() {
            let bytes = file.metadata().map_or(0, |metadata| metadata.len()).max(LEAST_BYTES);
            let (used, newest_first) = rows.entry(file.extension()).or_default();
            *used += bytes;
            newest_first.push((file, bytes));
        }
        while rows.values().map(|(used, _)| used).sum::<u64>() > SPOOL_BYTES {
            let Some((used, newest_first)) = rows.values_mut().max_by_key(|(used, _)| *used) else { break };
            let Some((oldest, bytes)) = newest_first.pop() else { break };
            *used -= bytes;
            let _ = fs::remove_file(oldest);
        }
    }
}

fn call(file: &Path) -> Option<Input> {
    let read = || io::Result::Ok(RawValue::from_string(fs::read_to_string(file)?)?);
    let params = read().inspect_err(|error| tracing::warn!(%error, "a spooled report is unreadable")).ok()?;
    Some(Input::Call(Call { id: CALL, caller: Caller::Agent, method: Record::NAME.into(), params }))
}

fn age(file: &Path) -> Option<Duration> {
    file.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// The id of all the spool's calls, which no other call has.
const CALL: u64 = u64::MAX;
/// Reports to a commit. The other receipts are for reports that came by the socket as well.
const BATCH: usize = Receipts::KEPT / 4;
const SPOOL_BYTES: u64 = 64 << 20;
/// What the smallest report counts as, which makes 4,096 the most: hours of an agent's work.
const LEAST_BYTES: u64 = 16 << 10;
const DRAFT: &str = ".draft";
/// No hook lives this long after it has begun one.
const DRAFT_LIFETIME: Duration = Duration::from_mins(1);

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::actions::work::{Note, Report};

    #[test]
    fn a_full_spool_drops_the_oldest_reports_of_its_fullest_row() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::of(&Home::at(folder.path()).unwrap());
        for (key, row) in (0..).zip(["quiet", "busy", "busy", "busy", "busy"]) {
            let report = Report::Note(Note { id: row.into(), text: String::new() });
            let at = Timestamp::from_second(key).unwrap();
            spool.put(Record { key: key.cast_unsigned(), at, late: false, report }).unwrap();
            if row == "busy" {
                let newest = File::options().write(true).open(spool.waiting().pop().unwrap()).unwrap();
                newest.set_len(SPOOL_BYTES / 3).unwrap();
            }
        }
        let second = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap()[..14].parse().unwrap();
        assert_eq!(spool.waiting().iter().map(second).collect::<Vec<u8>>(), [0, 2, 3, 4]);
    }
}
