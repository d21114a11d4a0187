//! Files in the data folder: durable, and for the relay's user only.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, fchown},
    path::Path,
};

/// Replaces the file whole.
pub(crate) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace(path, |file| file.write_all(contents))
}

pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    replace(to, |file| io::copy(&mut File::open(from)?, file).map(drop))
}

/// Does nothing if it is there.
pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let parent = parent_of(path);
    hand_to_owner(&File::open(path)?, parent)?;
    File::open(parent)?.sync_all()
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let folder = parent_of(path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    hand_to_owner(draft.as_file(), folder)?;
    fill(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}

/// An operator's command may run as root, and the relay's user must still be able to read what it makes.
fn hand_to_owner(file: &File, folder: &Path) -> io::Result<()> {
    let owner = fs::metadata(folder)?.uid();
    let _ = fchown(file, Some(owner).filter(|&owner| owner != 0), None);
    Ok(())
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
