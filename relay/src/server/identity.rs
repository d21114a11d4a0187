//! The data folder: what makes a relay the same relay to its devices.
//!
//! These secrets are files, so a relay whose database has been emptied is still trusted and can be refilled.
//! Relays that share a database must agree on them, so there the first to start puts its own in the database
//! and the others copy them.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::Arc,
};

use belfry_sync_proto::{Digest, Link, Pin, RelayAddress, Token, digest};
use rustls::sign::CertifiedKey;

use super::StartError;
use crate::{Config, Store, files, listen::certified_key, session::SIGNUP_SETTING, store::copy_removals};

pub(super) struct Identity {
    pub(super) certificate: Arc<CertifiedKey>,
    pub(super) pin: Pin,
    pub(super) signup: Token,
    pub(super) vapid_key: Vec<u8>,
    /// Lets the relay tell a device at once that a restart has ended its QUIC connection.
    pub(super) reset_key: Digest,
}

/// The store of a relay that has run with this configuration. That relay may be running now.
pub async fn open_store(config: &Config) -> Result<Store, StartError> {
    if config.database_url.is_none() && !config.data.join(DATABASE).exists() {
        return Err(StartError::NeverRan(config.data.clone()));
    }
    create_store(config).await
}

/// With the address that the relay had at its last start.
pub async fn signup_link(config: &Config) -> Result<Link, StartError> {
    let relay = recorded_address(config)?;
    Ok(Link::Signup { relay, token: signup(config, &open_store(config).await?).await? })
}

/// Makes the old sign-up link useless, on running relays too. The accounts that are there are not affected.
pub async fn rotate_signup(config: &Config) -> Result<Link, StartError> {
    let (relay, store) = (recorded_address(config)?, open_store(config).await?);
    let token = Token::random(&mut rand::rng());
    write_private(&config.data.join(SIGNUP_SETTING), token.to_string().as_bytes())?;
    store.db().await?.set_setting(SIGNUP_SETTING, token.to_string().as_bytes()).await?;
    Ok(Link::Signup { relay, token })
}

/// Makes a new folder that a relay can start from. The relay may be running.
pub async fn back_up(config: &Config, folder: &Path) -> Result<(), StartError> {
    if config.database_url.is_some() {
        return Err(crate::StoreError::NeedsSqlite.into());
    }
    let store = open_store(config).await?;
    let failed = |error| StartError::File(folder.into(), error);
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed)?;
    if fs::read_dir(folder).map_err(failed)?.next().is_some() {
        return Err(StartError::Config(format!("{} is not empty; name a new folder", folder.display())));
    }
    store.copy_to(&folder.join(DATABASE)).await?;
    fill_in(&config.data, folder).await
}

/// Puts a backup's database in a stopped relay's folder. The folder's removals and sign-up link stay.
pub async fn restore(config: &Config, backup: &Path) -> Result<(), StartError> {
    let (saved, database) = (backup.join(DATABASE), config.data.join(DATABASE));
    if config.database_url.is_some() {
        return Err(crate::StoreError::NeedsSqlite.into());
    } else if !saved.is_file() || fs::canonicalize(backup).ok() == fs::canonicalize(&config.data).ok() {
        let backup = backup.display();
        return Err(StartError::Config(format!("{backup} is not a folder that `belfry relay backup` made")));
    }
    let _lock = claim_folder(config)?;
    let certificates = read(&config.data.join(CERTIFICATE))?.zip(read(&backup.join(CERTIFICATE))?);
    if certificates.is_some_and(|(ours, theirs)| ours != theirs) {
        let (backup, data) = (backup.display(), config.data.display());
        return Err(StartError::Config(format!(
            "{backup} is a backup of another relay than the one in {data}; restore it to an empty folder"
        )));
    }
    fill_in(backup, &config.data).await?;
    // SQLite would replay the old journal over the restored file.
    for journal in ["db-wal", "db-shm"].map(|extension| database.with_extension(extension)) {
        match fs::remove_file(&journal) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(StartError::File(journal, error));
            }
            _ => {}
        }
    }
    files::copy(&saved, &database).map_err(|error| StartError::File(database, error))
}

/// Gives a data folder the secrets and removals of another, where it lacks them.
async fn fill_in(from: &Path, to: &Path) -> Result<(), StartError> {
    for name in [CERTIFICATE, SIGNUP_SETTING, VAPID_KEY, ADDRESS] {
        if let (Some(contents), None) = (read(&from.join(name))?, read(&to.join(name))?) {
            write_private(&to.join(name), &contents)?;
        }
    }
    Ok(copy_removals(from, to).await?)
}

impl Identity {
    pub(super) async fn load(config: &Config, store: &Store) -> Result<Self, StartError> {
        let pem = keep(config, store, CERTIFICATE, self_signed).await?;
        let certificate = certified_key(&pem, &pem)
            .map_err(|_| StartError::DamagedIdentity(config.data.join(CERTIFICATE)))?;
        Ok(Self {
            pin: Pin::of_certificate(&certificate.cert[0]),
            certificate,
            signup: signup(config, store).await?,
            vapid_key: keep(config, store, VAPID_KEY, belfry_push::new_vapid_key).await?,
            reset_key: digest("belfry stateless reset", &[&pem]),
        })
    }
}

/// Creates the folder and, since a SQLite database serves one relay, locks it.
pub(super) fn claim_folder(config: &Config) -> Result<Option<File>, StartError> {
    let failed = |error| StartError::File(config.data.clone(), error);
    DirBuilder::new().recursive(true).mode(0o700).create(&config.data).map_err(failed)?;
    if config.database_url.is_some() {
        return Ok(None);
    }
    let folder = File::open(&config.data).map_err(failed)?;
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(TryLockError::WouldBlock) => Err(StartError::AlreadyRunning(config.data.clone())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

pub(super) async fn create_store(config: &Config) -> Result<Store, StartError> {
    Ok(match &config.database_url {
        Some(url) => Store::postgres(url, &config.data).await?,
        None => Store::sqlite(&config.data.join(DATABASE)).await?,
    })
}

/// For the operator's commands, which do not know the running relay's flags.
pub(super) fn record_address(config: &Config, address: &RelayAddress) -> Result<(), StartError> {
    if recorded_address(config).is_ok_and(|recorded| recorded == *address) {
        return Ok(());
    }
    write_private(&config.data.join(ADDRESS), &serde_json::to_vec(address).expect("an address is plain data"))
}

fn recorded_address(config: &Config) -> Result<RelayAddress, StartError> {
    let path = config.data.join(ADDRESS);
    let json = read(&path)?.ok_or_else(|| StartError::NeverRan(config.data.clone()))?;
    serde_json::from_slice(&json).map_err(|_| StartError::DamagedIdentity(path))
}

async fn signup(config: &Config, store: &Store) -> Result<Token, StartError> {
    let fresh = || Token::random(&mut rand::rng()).to_string().into_bytes();
    let token = String::from_utf8_lossy(&keep(config, store, SIGNUP_SETTING, fresh).await?).trim().parse();
    token.map_err(|_| StartError::DamagedIdentity(config.data.join(SIGNUP_SETTING)))
}

/// The secret of this name: a shared database's, or else the folder's, or else a new one.
async fn keep(
    config: &Config,
    store: &Store,
    name: &str,
    make: impl FnOnce() -> Vec<u8>,
) -> Result<Vec<u8>, StartError> {
    let path = config.data.join(name);
    let on_disk = read(&path)?;
    let mut secret = on_disk.clone().unwrap_or_else(make);
    if store.is_shared() {
        secret = store.db().await?.propose_setting(name, &secret).await?;
    }
    if on_disk.as_ref() != Some(&secret) {
        write_private(&path, &secret)?;
    }
    Ok(secret)
}

fn self_signed() -> Vec<u8> {
    let make = || {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new(["belfry".to_owned()])?.self_signed(&key)?;
        Ok::<_, rcgen::Error>(certificate.pem() + &key.serialize_pem())
    };
    make().expect("ring can make a P-256 key and sign with it").into_bytes()
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, StartError> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| StartError::File(path.into(), error)),
    }
}

fn write_private(path: &Path, contents: &[u8]) -> Result<(), StartError> {
    files::write(path, contents).map_err(|error| StartError::File(path.into(), error))
}

const DATABASE: &str = "relay.db";
const CERTIFICATE: &str = "identity.pem";
const VAPID_KEY: &str = "vapid.key";
const ADDRESS: &str = "address.json";
