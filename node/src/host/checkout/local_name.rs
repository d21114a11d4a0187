//! The name of a repository that has no remote, such as `local-3f9a01c27b/shop`.
//!
//! It is kept in git's folder, so that it moves with the repository. The path is kept beside it, which tells a
//! move from a copy: after a copy, the original is still there.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use belfry_sync_proto::digest;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::files::read;

/// The name that this repository was given, if it ever was.
pub(super) fn kept(git_dir: &Path) -> Option<String> {
    let Note { name, path } = Note::read(git_dir)?;
    if path != git_dir {
        let is_elsewhere = path.canonicalize().is_ok_and(|original| original != git_dir);
        if is_elsewhere && Note::read(&path).is_some_and(|original| original.name == name) {
            // Or the copy would take the name once the original is gone.
            _ = fs::remove_file(git_dir.join(FILE));
            return None;
        }
        keep(git_dir, &name);
    }
    Some(name)
}

/// The name that it has, or else a new one.
pub(super) fn give(git_dir: &Path, folder_name: &str) -> String {
    kept(git_dir).unwrap_or_else(|| {
        let name = format!("local-{}/{folder_name}", &fingerprint(git_dir)[..FINGERPRINT_DIGITS]);
        keep(git_dir, &name);
        name
    })
}

#[derive(Serialize, Deserialize)]
struct Note {
    name: String,
    path: PathBuf,
}

impl Note {
    fn read(git_dir: &Path) -> Option<Self> {
        serde_json::from_str(&read(&git_dir.join(FILE))?).ok()
    }

    /// By renaming, which follows no link that came with a downloaded repository.
    fn write(&self) -> io::Result<()> {
        let mut staged = NamedTempFile::new_in(&self.path)?;
        staged.write_all(&serde_json::to_vec(self)?)?;
        staged.as_file().sync_all()?;
        staged.persist(self.path.join(FILE))?;
        Ok(())
    }
}

/// A repository that cannot be written to has its fingerprint, which is the same each time.
fn keep(git_dir: &Path, name: &str) {
    _ = Note { name: name.into(), path: git_dir.into() }.write();
}

/// Not random, so that two hooks at once give the same name.
fn fingerprint(git_dir: &Path) -> String {
    let metadata = git_dir.metadata().ok();
    let inode = metadata.as_ref().map_or(0, MetadataExt::ino).to_be_bytes();
    // Inodes are used again, so the folder's birth, or failing that its path, tells two apart.
    let birth = metadata.and_then(|metadata| metadata.created().ok()?.duration_since(UNIX_EPOCH).ok());
    let distinction = match birth {
        Some(birth) => birth.as_nanos().to_be_bytes().to_vec(),
        None => git_dir.as_os_str().as_encoded_bytes().to_vec(),
    };
    digest("belfry local project", &[&inode, &distinction]).to_string()
}

const FILE: &str = "belfry-project.json";
/// 40 bits, and only repositories with one folder name can collide.
const FINGERPRINT_DIGITS: usize = 10;
