//! The folder that holds one machine's state.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use belfry_domain::work::Process;
use belfry_sync_proto::{Key, Token, decode, digest, encode};

use crate::{
    engine::{Birthplace, Machine},
    host::process,
};

#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("this user has no data folder; set BELFRY_HOME to the folder that Belfry should use")]
    Nowhere,
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

/// The right to open the home's database. The OS releases it when the process ends, however it ends.
pub struct HomeLock {
    home: Home,
    _file: File,
}

impl Home {
    /// `BELFRY_HOME`, or `belfry` in the platform's data folder.
    pub fn from_environment() -> Result<Self, HomeError> {
        let chosen = std::env::var_os("BELFRY_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        Self::at(&chosen.or_else(|| Some(dirs::data_dir()?.join("belfry"))).ok_or(HomeError::Nowhere)?)
    }

    pub fn at(path: &Path) -> Result<Self, HomeError> {
        private_folder(path).and_then(|()| path.canonicalize()).map(|path| Self { path }).map_err(blame(path))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In the home if its path fits a socket address, else in a private folder of `/tmp`.
    pub fn socket(&self) -> Result<PathBuf, HomeError> {
        let beside = self.path.join("node.sock");
        if beside.as_os_str().len() <= SOCKET_PATH_BYTES {
            return Ok(beside);
        }
        let user = rustix::process::getuid().as_raw();
        let folder = PathBuf::from(format!("/tmp/belfry-{user}"));
        let found =
            private_folder(&folder).and_then(|()| folder.symlink_metadata()).map_err(blame(&folder))?;
        if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
            return Err(blame(&folder)(io::Error::other("it is not private to this user; remove it")));
        }
        let name = fingerprint(self.path.as_os_str().as_encoded_bytes());
        Ok(folder.join(format!("{name}.sock")))
    }

    /// `None` while another process holds the lock.
    pub fn try_lock(&self) -> Result<Option<HomeLock>, HomeError> {
        let path = self.path.join(LOCK);
        let file = private_file(&path).map_err(blame(&path))?;
        match file.try_lock() {
            Ok(()) => {
                // Only for messages, so a full disk may fail it. Padded, since truncating a file can flush it.
                let holder = serde_json::to_string(&process::own()).unwrap_or_default();
                let _ = file.write_all_at(format!("{holder:128}").as_bytes(), 0);
                Ok(Some(HomeLock { home: self.clone(), _file: file }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(blame(&path)(error)),
        }
    }

    /// The process that last took the lock, if it is alive and can be seen from here.
    pub fn holder(&self) -> Option<Process> {
        let holder: Process = serde_json::from_slice(&fs::read(self.path.join(LOCK)).ok()?).ok()?;
        process::identify(holder.pid).filter(|living| *living == holder)
    }
}

impl HomeLock {
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The database's path. SQLite gives its side files the mode that this one is made with.
    pub(crate) fn database(&self) -> Result<PathBuf, HomeError> {
        let path = self.home.path.join("belfry.db");
        private_file(&path).map_err(blame(&path))?;
        Ok(path)
    }

    pub(crate) fn machine(&self) -> Result<Machine, HomeError> {
        let path = &self.home.path;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Machine {
            default_name: host.split('.').next().unwrap_or_default().to_owned(),
            platform: std::env::consts::OS.to_owned(),
            socket: self.home.socket()?.to_string_lossy().into_owned(),
            storage_key: self.storage_key()?,
            thresholds: crate::Thresholds::default(),
            birthplace: Birthplace {
                machine: machine_uid::get().ok().map(|id| fingerprint(id.as_bytes())),
                path: fingerprint(path.as_os_str().as_encoded_bytes()),
                inode: path.metadata().map_err(blame(path))?.ino(),
            },
        })
    }

    /// Kept apart from the database, so that a copy of that alone does not open the secrets in it.
    fn storage_key(&self) -> Result<Key, HomeError> {
        let path = self.home.path.join("storage.key");
        let read = || {
            if !path.try_exists()? {
                let draft = path.with_extension("new");
                let mut file = private_file(&draft)?;
                file.write_all(&encode(&Key::random(&mut rand::rng())))?;
                file.sync_all()?;
                fs::rename(draft, &path)?;
                File::open(&self.home.path)?.sync_all()?;
            }
            decode(&fs::read(&path)?).map_err(|_| io::Error::other("it is damaged; restore it from a backup"))
        };
        read().map_err(blame(&path))
    }
}

pub(crate) fn fingerprint(bytes: &[u8]) -> String {
    Token(digest("belfry home", &[bytes]).short()).to_string()
}

pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub(crate) fn blame(path: &Path) -> impl Fn(io::Error) -> HomeError {
    move |source| HomeError::Io { path: path.to_owned(), source }
}

const LOCK: &str = "lock";
/// `sun_path` holds 104 bytes on macOS, with its terminator.
const SOCKET_PATH_BYTES: usize = 103;
