//! Reading other programs' configuration, in bounded time whatever it holds.

use std::{
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

/// What is left to read of one configuration, whose files may include each other without end.
pub(super) struct Allowance {
    files: usize,
    bytes: usize,
}

impl Allowance {
    pub(super) fn new() -> Self {
        Self { files: FILES, bytes: 2 * FILE_BYTES }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.files == 0 || self.bytes == 0
    }

    pub(super) fn read(&mut self, path: &Path) -> Option<String> {
        if self.is_spent() {
            return None;
        }
        self.files -= 1;
        let text = read(path)?;
        self.bytes = self.bytes.saturating_sub(text.len());
        Some(text)
    }
}

/// Only a regular file, since opening a pipe can wait for ever.
pub(super) fn read(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    path.is_file().then(|| File::open(path))?.ok()?.take(FILE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// A path as a configuration file gives it: from the home folder after `~/`, and from `base` if it is relative.
pub(super) fn locate(path: &str, base: &Path) -> PathBuf {
    match (path.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

/// Room for a configuration that tracks tens of thousands of branches.
const FILE_BYTES: usize = 4 << 20;
/// Far more than anyone includes, and read in a few milliseconds.
const FILES: usize = 500;
