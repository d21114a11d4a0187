//! Rosters with removals in them, kept outside the database so that restoring it lets no device back in.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use belfry_sync_proto::{AccountId, Roster, RosterChange, Signed, decode, encode};
use parking_lot::Mutex;

use super::{Result, StoreError};
use crate::files;

pub(super) enum Safe {
    /// One file for each account, named by its id.
    Folder(PathBuf),
    Memory(Mutex<Rosters>),
}

pub(super) type Rosters = BTreeMap<AccountId, Vec<Signed>>;

/// Adds the removals in one data folder to those in another.
pub(crate) async fn copy_removals(from: &Path, to: &Path) -> Result<()> {
    let (from, to) = (Safe::in_data_folder(from), Safe::in_data_folder(to));
    for account in from.accounts()? {
        to.keep(&from.records(account)?.try_into().map_err(|_| StoreError::Damaged)?).await?;
    }
    Ok(())
}

impl Safe {
    pub(super) fn in_data_folder(data: &Path) -> Self {
        Self::Folder(data.join(FOLDER))
    }

    pub(super) fn in_memory(rosters: Rosters) -> Self {
        Self::Memory(Mutex::new(rosters))
    }

    /// No records if the account has none here.
    pub(super) fn records(&self, account: AccountId) -> Result<Vec<Signed>> {
        match self {
            Self::Folder(folder) => read(&folder.join(account.to_string())),
            Self::Memory(rosters) => Ok(rosters.lock().get(&account).cloned().unwrap_or_default()),
        }
    }

    pub(super) fn accounts(&self) -> Result<Vec<AccountId>> {
        let folder = match self {
            Self::Folder(folder) => folder,
            Self::Memory(rosters) => return Ok(rosters.lock().keys().copied().collect()),
        };
        let files = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(blame(folder))?,
        };
        Ok(files.iter().filter_map(|file| file.file_name().to_str()?.parse().ok()).collect())
    }

    pub(super) fn rosters(&self) -> Result<Rosters> {
        self.accounts()?.into_iter().map(|account| Ok((account, self.records(account)?))).collect()
    }

    /// Returns once the roster's removals are durable here.
    pub(super) async fn keep(&self, roster: &Roster) -> Result<()> {
        if roster.removed().is_empty() || !supersedes(roster, self.records(roster.account())?) {
            return Ok(());
        }
        match self {
            Self::Folder(folder) => {
                let (folder, roster) = (folder.clone(), roster.clone());
                let writing = tokio::task::spawn_blocking(move || write(&folder, &roster));
                writing.await.map_err(|_| StoreError::Interrupted)?
            }
            Self::Memory(rosters) => {
                rosters.lock().insert(roster.account(), roster.records().to_vec());
                Ok(())
            }
        }
    }
}

/// Whether the roster is worth keeping in place of these records, and loses none of their removals.
fn supersedes(roster: &Roster, kept: Vec<Signed>) -> bool {
    if roster.records().starts_with(&kept) {
        return roster
            .changes()
            .skip(kept.len())
            .any(|(_, change)| matches!(change, RosterChange::Remove { .. }));
    }
    Roster::try_from(kept).is_ok_and(|kept| {
        !kept.records().starts_with(roster.records()) && kept.removed().is_subset(roster.removed())
    })
}

fn read(path: &Path) -> Result<Vec<Signed>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        bytes => decode(&bytes.map_err(blame(path))?).map_err(|_| StoreError::DamagedRemovals(path.into())),
    }
}

fn write(folder: &Path, roster: &Roster) -> Result<()> {
    files::create_folder(folder).map_err(blame(folder))?;
    // Another session, or another relay with the same folder, may be writing a later roster.
    let turn = File::open(folder).map_err(blame(folder))?;
    turn.lock().map_err(blame(folder))?;
    let path = folder.join(roster.account().to_string());
    if supersedes(roster, read(&path)?) {
        files::write(&path, &encode(&roster.records())).map_err(blame(&path))?;
    }
    Ok(())
}

fn blame(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |error| match error.kind() {
        io::ErrorKind::StorageFull => StoreError::Full,
        _ => StoreError::Open(path.into(), error.into()),
    }
}

const FOLDER: &str = "removals";
