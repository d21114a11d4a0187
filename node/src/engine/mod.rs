//! The node as a step function: inputs, time and randomness in, outputs out.
//!
//! Call [`Engine::step`] with all the inputs that are ready, so that one commit and one log entry serve them
//! all. After each step, keep a connection open to [`Engine::destination`], and give [`Input::Tick`] at
//! [`Engine::wake_at`]. The engine awaits only its database: it never spawns, sleeps or reads a clock.

mod io;
mod state;

use std::{collections::BTreeSet, time::Duration};

use belfry_sync_proto::{DeviceId, Identity, Key, RelayAddress};
use rand::{SeedableRng, rngs::StdRng};
use tokio::task::yield_now;

pub use self::io::*;
pub(crate) use self::state::{Network, State};
pub use crate::sync::Farewell;
use crate::{
    Store, StoreError,
    account::Account,
    actions::{self, ActionError, Caller, Context, Expiry, Request},
    replica::Replica,
    sync::{Invitations, Sync},
};

pub struct Engine {
    /// Whether anyone wants [`News::events`], which cost something to make.
    pub watched: bool,
    state: State,
    sync: Sync,
    expiry: Expiry,
    /// When to store what could wait.
    commit_at: Option<Duration>,
    /// When to give back memory, if nothing has happened by then.
    rest_at: Option<Duration>,
}

impl Engine {
    /// The first opening makes this machine's identity and an account of its own.
    pub async fn open(store: Store, machine: Machine, moment: Moment) -> Result<Self, StoreError> {
        let mut rng = StdRng::from_seed(moment.seed);
        let mut replica = Replica::open(store, machine.thresholds, &mut rng).await?;
        replica.begin(moment.now, &mut rng);
        let stored = state::stored_account(&mut replica).await?;
        let is_new = stored.is_none();
        let mut state = State {
            account: stored.unwrap_or_else(|| Account::create(machine.birthplace.clone(), &mut rng)),
            replica,
            keys: None,
            mask: None,
            machine,
            network: Network::default(),
            invitations: Invitations::default(),
            ui_address: None,
            now: moment.now,
            uptime: moment.uptime,
            rng,
            signals: Vec::new(),
            replies: Vec::new(),
        };
        if is_new {
            state.save_account();
            actions::devices::register_self(&mut state, None).await?;
        } else {
            resettle(&mut state);
        }
        if !state.replica.is_committed() {
            state.replica.commit().await?;
        }
        Ok(Self {
            watched: false,
            expiry: Expiry::new(state.machine.thresholds),
            state,
            sync: Sync::default(),
            commit_at: None,
            rest_at: None,
        })
    }

    pub async fn step(&mut self, inputs: Vec<Input>, moment: Moment, emit: &mut (dyn FnMut(Output) + Send)) {
        self.state.begin(moment);
        let mut calls: Vec<_> = inputs
            .iter()
            .filter_map(|input| if let Input::Call(call) = input { Some(call.id) } else { None })
            .collect();
        // Merges that have waited are stored apart from the calls, so that a full disk fails no read.
        if !calls.is_empty()
            && self.state.replica.has_unstored()
            && let Err(error) = self.state.replica.commit().await
        {
            self.recover(Vec::new(), error, emit).await;
        }
        match self.try_step(inputs, &mut calls, emit).await {
            Ok(news) => {
                // Watchers first: whoever has the reply may rely on their having been told.
                news.into_iter().for_each(|news| emit(Output::News(news.into())));
                self.state.replies.drain(..).for_each(|(id, reply)| emit(Output::Reply(id, reply)));
            }
            Err(error) => self.recover(calls, error, emit).await,
        }
    }

    pub fn device(&self) -> DeviceId {
        self.state.account.me()
    }

    /// The relay to stay connected to.
    pub fn destination(&self) -> Option<&RelayAddress> {
        self.sync.placement(&self.state.account).map(|placement| &placement.relay)
    }

    /// A former relay that should be told of the move, beside the main connection.
    pub fn farewell(&self) -> Option<Farewell> {
        Farewell::of(&self.state)
    }

    /// On the clock of [`Moment::uptime`]. An idle engine has no such time.
    pub fn wake_at(&self) -> Option<Duration> {
        let sweep_at = self.expiry.is_due().then_some(self.state.uptime);
        [self.sync.wake_at(), sweep_at, self.commit_at, self.rest_at].into_iter().flatten().min()
    }

    /// Stores what could wait, and closes the database.
    pub async fn close(self) -> Result<(), StoreError> {
        self.stop().await?.close().await
    }

    /// Stores what could wait, and gives the database back.
    pub async fn stop(mut self) -> Result<Store, StoreError> {
        self.expiry.sweep(&mut self.state).await?;
        if !self.state.replica.is_committed() {
            self.state.replica.commit().await?;
        }
        Ok(self.state.replica.store)
    }

    /// The database as a crash would leave it now, for [`Store::in_memory`].
    pub async fn image(&mut self) -> Result<Vec<u8>, StoreError> {
        self.state.replica.store.image().await
    }

    /// Runs a script on the database behind the engine's back, as the simulator does to make commits fail.
    pub async fn tamper(&mut self, sql: &'static str) -> Result<(), StoreError> {
        self.state.replica.store.tamper(sql).await
    }

    async fn try_step(
        &mut self,
        inputs: Vec<Input>,
        unanswered: &mut Vec<u64>,
        emit: &mut (dyn FnMut(Output) + Send),
    ) -> Result<Option<News>, StoreError> {
        let is_busy = inputs.iter().any(|input| !matches!(input, Input::Tick));
        let mut requests = Vec::new();
        for input in inputs {
            match input {
                Input::Call(call) => match Request::parse(&call.method, &call.params, call.caller) {
                    Ok(request) => requests.push((call.id, request)),
                    Err(error) => self.state.replies.push((call.id, Err(error))),
                },
                Input::Connected(connection) => self.sync.connected(&mut self.state, connection),
                Input::Frame(frame) => self.sync.receive(&mut self.state, frame).await?,
                Input::Disconnected(reason) => self.sync.disconnected(&mut self.state, reason),
                Input::FarewellSaid => {
                    self.state.account.end_farewell();
                    self.state.save_account();
                }
                Input::Tick => {}
            }
        }
        let has_calls = !requests.is_empty();
        self.perform(requests).await?;
        // What has read only committed data stands even if the rest of the step finds the disk full.
        if has_calls && !self.state.replica.has_unstored() && !self.state.replica.must_commit() {
            let answered: BTreeSet<_> = self.state.replies.iter().map(|(id, _)| *id).collect();
            unanswered.retain(|id| !answered.contains(id));
            self.state.replies.drain(..).for_each(|(id, reply)| emit(Output::Reply(id, reply)));
        }
        // A read takes nothing away, so what it has shown can be acted on.
        if !has_calls || self.state.replica.has_own_writes() {
            self.expiry.sweep(&mut self.state).await?;
        }
        self.sync.advance(&mut self.state).await?;
        if !self.state.signals.is_empty() {
            self.state.signals.drain(..).for_each(&mut *emit);
            // So that frames are on the wire before the commit is prepared.
            yield_now().await;
        }
        let documents = self.state.replica.take_changed();
        self.expiry.note(&documents);
        let mut news = self.news(documents).await?;
        // What came from the relay is not ours to lose, so watchers need not wait for our commit.
        if let Some(news) =
            news.take_if(|news| !news.network && news.documents.iter().all(|changed| !changed.local))
        {
            emit(Output::News(news.into()));
            yield_now().await;
        }
        self.commit().await?;
        self.rest(is_busy, emit).await;
        Ok(news)
    }

    async fn perform(&mut self, requests: Vec<(u64, Request)>) -> Result<(), StoreError> {
        let subjects: Vec<_> = requests.iter().filter_map(|(_, request)| request.subject()).collect();
        self.state.replica.load(&subjects).await?;
        for (id, request) in requests {
            match request.perform(&mut self.state, None).await? {
                (Ok(reply), Some(errand)) => self.sync.start(&mut self.state, id, reply, errand).await?,
                (reply, _) => self.state.replies.push((id, reply)),
            }
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), StoreError> {
        let State { replica, uptime, replies, .. } = &mut self.state;
        let is_due = self.commit_at.is_some_and(|at| at <= *uptime) && !replica.is_committed();
        if replica.must_commit() || is_due || (!replies.is_empty() && replica.has_unstored()) {
            replica.commit().await?;
        }
        self.commit_at = (!replica.is_committed()).then(|| self.commit_at.unwrap_or(*uptime + LAZY_COMMIT));
        replica.trim_cache();
        Ok(())
    }

    async fn rest(&mut self, is_busy: bool, emit: &mut (dyn FnMut(Output) + Send)) {
        if is_busy || self.commit_at.is_some() {
            self.rest_at = Some(self.state.uptime + REST_AFTER);
        } else if self.rest_at.take_if(|at| *at <= self.state.uptime).is_some() {
            if let Err(error) = self.state.replica.rest().await {
                tracing::warn!(%error, "could not shrink the database");
            }
            emit(Output::Resting);
        }
    }

    async fn news(&mut self, documents: Vec<crate::Changed>) -> Result<Option<News>, StoreError> {
        let network = std::mem::take(&mut self.state.network.changed);
        let mut news = News { documents, events: Vec::new(), network };
        if self.watched {
            let mut cx = Context::new(&mut self.state, Caller::Node);
            news.events = actions::events(&mut cx, &news).await.or_else(ActionError::or_default)?;
        }
        Ok(Some(news).filter(|news| news.network || !news.documents.is_empty()))
    }

    /// Fails every call of the step, and goes on from the last commit with a new connection.
    async fn recover(
        &mut self,
        mut calls: Vec<u64>,
        error: StoreError,
        emit: &mut (dyn FnMut(Output) + Send),
    ) {
        tracing::error!(%error, "could not use the database");
        self.state.replica.recover().await;
        if let Ok(Some(account)) = state::stored_account(&mut self.state.replica).await {
            self.state.account = account;
        }
        self.sync.abandon(&mut self.state, error.to_string());
        (self.expiry, self.commit_at, self.rest_at) =
            (Expiry::new(self.state.machine.thresholds), None, None);
        self.state.signals.clear();
        emit(Output::HangUp);
        calls.extend(self.state.replies.drain(..).map(|(id, _)| id));
        calls.sort_unstable();
        calls.dedup();
        let error = ActionError::from(error);
        calls.into_iter().for_each(|id| emit(Output::Reply(id, Err(error.clone()))));
    }
}

/// Notes where the home is now. If it is a copy, it must not share an identity with the original.
fn resettle(state: &mut State) {
    let State { account, machine, rng, .. } = state;
    let known = machine.birthplace.machine.clone().or_else(|| account.birthplace.machine.clone());
    let here = Birthplace { machine: known, ..machine.birthplace.clone() };
    if account.birthplace == here {
        return;
    } else if !account.birthplace.is_same_home(&here) {
        tracing::warn!("this home folder is a copy, so it will take an identity of its own");
        account.successor = Some(Identity::from_seed(Key::random(rng)));
        account.hosting = false;
    }
    account.birthplace = here;
    state.save_account();
}

/// How long acknowledgements and merges may wait for a commit.
const LAZY_COMMIT: Duration = Duration::from_secs(1);
const REST_AFTER: Duration = Duration::from_secs(20);
