//! The engine in the real world: as a running [`Node`], or opened [`Briefly`] for one action.

mod driver;
mod handle;
mod socket;
mod spool;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::Instant,
};

use jiff::Timestamp;
use serde_json::value::RawValue;
use tokio::{
    net::UnixListener,
    task::{JoinHandle, JoinSet},
};

use self::{driver::Driver, handle::Message};
pub use self::{
    handle::{Handle, Lagged, Subscription},
    socket::REQUEST_BYTES,
    spool::Spool,
};
use crate::{
    Engine, HomeError, HomeLock, Store, StoreError,
    actions::{ActionError, Caller, Reply},
    engine::{Call, Input, Moment, Output},
    home::blame,
};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The engine and its link to the relay, running on the current runtime.
pub struct Node {
    handle: Handle,
    driver: JoinHandle<Result<(), StoreError>>,
    tasks: JoinSet<()>,
    socket: Option<PathBuf>,
    lock: HomeLock,
}

impl Node {
    pub async fn start(lock: HomeLock) -> Result<Self, OpenError> {
        let (engine, clock) = open(&lock).await?;
        let (driver, handle) = Driver::new(engine, clock, Spool::of(lock.home()));
        Ok(Self { handle, driver: tokio::spawn(driver.run()), tasks: JoinSet::new(), socket: None, lock })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Opens the socket, for this user alone.
    pub fn listen(&mut self) -> Result<(), HomeError> {
        let path = self.lock.home().socket()?;
        // Bound under another name first, so that nobody can connect before the mode is set.
        let draft = path.with_extension("new");
        let bind = || {
            let _ = fs::remove_file(&draft);
            let listener = UnixListener::bind(&draft)?;
            fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
            fs::rename(&draft, &path).map(|()| listener)
        };
        self.tasks.spawn(socket::serve(bind().map_err(blame(&path))?, self.handle.clone()));
        self.socket = Some(path);
        Ok(())
    }

    /// Starts the tasks that watch files, processes and the desktop.
    pub fn start_host_tasks(&mut self) {
        crate::host::start(&mut self.tasks, &self.handle, self.lock.home());
    }

    /// Runs until `signal`, then stores what is pending and closes the database.
    pub async fn run_until(mut self, signal: impl Future<Output = ()>) -> Result<(), StoreError> {
        let stop = async {
            signal.await;
            let _ = self.socket.iter().try_for_each(fs::remove_file);
            let _ = self.handle.messages.send(Message::Stop).await;
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = &mut self.driver => ended,
            never = stop => never,
        };
        self.tasks.shutdown().await;
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))
    }
}

/// The same engine with no link, for a command that finds the node stopped.
pub struct Briefly {
    engine: Engine,
    clock: Clock,
    _lock: HomeLock,
}

impl Briefly {
    pub async fn open(lock: HomeLock) -> Result<Self, OpenError> {
        let (mut engine, clock) = open(&lock).await?;
        let spool = Spool::of(lock.home());
        spool.drain(&spool.waiting(), &mut engine, &clock, &mut drop).await;
        Ok(Self { engine, clock, _lock: lock })
    }

    pub async fn call(&mut self, caller: Caller, method: &str, params: Box<RawValue>) -> Reply {
        let call = Input::Call(Call { id: 0, caller, method: method.to_owned(), params });
        let mut answer =
            Err(ActionError::Unreachable("that needs the node; start it with `belfry up`".into()));
        let mut emit = |output| {
            if let Output::Reply(_, reply) = output {
                answer = reply;
            }
        };
        self.engine.step(vec![call], self.clock.moment(), &mut emit).await;
        answer
    }

    pub async fn close(self) -> Result<(), StoreError> {
        self.engine.close().await
    }
}

struct Clock {
    began: Instant,
}

impl Clock {
    /// Each step has a seed of its own, so that two resumed copies of one virtual machine soon differ.
    fn moment(&self) -> Moment {
        Moment { now: Timestamp::now(), uptime: self.began.elapsed(), seed: fresh_seed() }
    }
}

fn fresh_seed() -> [u8; 32] {
    let mut seed = [0; 32];
    rand::TryRng::try_fill_bytes(&mut rand::rngs::SysRng, &mut seed).expect("the OS gives randomness");
    seed
}

async fn open(lock: &HomeLock) -> Result<(Engine, Clock), OpenError> {
    let (store, clock) = (Store::open(&lock.database()?).await?, Clock { began: Instant::now() });
    Ok((Engine::open(store, lock.machine()?, clock.moment()).await?, clock))
}
