//! One connection's side of the protocol, as a step function.
//!
//! Call [`Session::open`] when a device connects, then [`Session::step`] with each [`Input`], and carry out the
//! [`Output`]s in order. A step awaits only the store. It has no socket, clock or randomness of its own.
//!
//! Nothing is queued for a device. A session remembers how far the device has got and what may have changed,
//! and reads the rest from the store once the connection has room. An [`Event`] is only a shortcut: one that
//! is lost is made good by any later [`Event::Changed`].

mod arrivals;
mod feed;
mod hello;
mod joiner;
mod member;
mod writes;

use std::{sync::Arc, time::Duration};

use belfry_sync_proto::{
    AccountId, Blob, Challenge, DeviceFrame, DeviceId, Refusal, RelayFrame, Token, VERSION,
    limits::{BATCH_BYTES, HANDSHAKE},
};
use parking_lot::Mutex;
use rand::CryptoRng;

use self::{joiner::Joiner, member::Member};
use crate::store::{Connection, Entry, Store, StoreError};

/// What one relay's sessions have in common.
pub struct Relay {
    pub store: Store,
    pub policy: Policy,
    /// Tells this run from earlier ones, and from other relays on the same database.
    pub(crate) id: Token,
    /// Connections that have ended while the database could not be told.
    unrecorded: Mutex<Vec<Connection>>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    /// What a device may call this relay in its hello: its pin, and its trusted host names.
    pub names: Vec<String>,
    pub signup: Token,
    pub web_push_key: Option<Blob>,
    /// The machine that the relay runs on. Any other may bring an account only once the last has been deleted,
    /// has moved or has lost its last machine.
    pub embedded: Option<DeviceId>,
    pub max_accounts: usize,
    /// The most that an account's checkpoint and the log since may take, unless it has a quota of its own.
    pub quota_bytes: u64,
    /// No checkpoint is asked for until the log has grown by this much.
    pub checkpoint_floor_bytes: u64,
    /// The most entries, and pieces of mail, that one read looks at. Sixteen of the largest mail take 4 MiB.
    pub entries_at_once: u64,
    pub letters_at_once: usize,
    /// Whether a push waits out its delay. It should not on a machine that may fall asleep meanwhile.
    pub holds_pushes: bool,
}

pub struct Session {
    /// Also the challenge.
    id: Token,
    phase: Phase,
    /// Sent since the connection last drained.
    unwritten_bytes: usize,
    alarm: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Frame(DeviceFrame),
    /// From another session of the account that this one has subscribed to.
    Event(Event),
    /// The time of the last [`Output::WakeAt`] has come. An early or extra one is harmless.
    Timer,
    /// Answers [`Output::Drain`].
    Drained,
    /// The relay ends the connection, as for a frame that does not decode.
    Refuse(Refusal),
    /// The connection is gone.
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Send(RelayFrame),
    /// Give [`Input::Drained`] once all that was sent so far has been written. Little more is sent until then.
    Drain,
    /// From now on, give this session the account's events.
    Subscribe(AccountId),
    /// For the account's other sessions.
    Publish(AccountId, Event),
    /// In Unix milliseconds. It replaces any earlier request.
    WakeAt(i64),
    /// The push queue has new work.
    WakePushWorker,
    /// Write what was sent, then close. The session ignores all further input.
    Close,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Lets a reader that has caught up skip the database.
    Appended(Arc<Entry>),
    /// The log reaches at least this position.
    Head(u64),
    /// Look in the database.
    Changed(Topics),
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Topics: u8 {
        /// The roster, the log's head, the checkpoint, a move or the account's deletion.
        const ACCOUNT = 1;
        const PRESENCE = 1 << 1;
        const VIEWS = 1 << 2;
        /// Mail for one device, or the answer to a knock.
        const INBOX = 1 << 3;
        /// Mail for any one machine.
        const SHARED_MAIL = 1 << 4;
        /// The devices that a machine has added and that have yet to connect.
        const JOINERS = 1 << 5;
    }
}

impl Relay {
    /// Ends the connections that an earlier run has left in a store that is not shared, and repeats the removals
    /// that a restored one has lost.
    pub async fn start(
        store: Store,
        policy: Policy,
        now: i64,
        rng: &mut impl CryptoRng,
    ) -> Result<Self, StoreError> {
        let id = Token::random(rng);
        let mut db = store.db().await?;
        if !store.is_shared() {
            db.forget_relays_before(i64::MAX).await?;
        }
        db.register_relay(id, now).await?;
        db.set_setting(SIGNUP_SETTING, policy.signup.to_string().as_bytes()).await?;
        db.record_start(now).await?;
        drop(db);
        store.detach_orphans(now).await?;
        store.repeat_removals(now).await?;
        store.keep_removals(0).await?;
        Ok(Self { store, policy, id, unrecorded: Mutex::default() })
    }

    /// Records the end of a connection, and of any whose end could not be recorded before. Returns their accounts.
    pub(crate) async fn detach(
        &self,
        connection: Option<Connection>,
        now: i64,
    ) -> Result<Vec<AccountId>, StoreError> {
        let mut ended = std::mem::take(&mut *self.unrecorded.lock());
        ended.extend(connection);
        let outcome = self.store.detach(&mut ended, now).await;
        outcome.inspect_err(|_| self.unrecorded.lock().append(&mut ended))
    }
}

impl Policy {
    pub const MAX_ACCOUNTS: usize = 1_000_000;
    /// Several times what a million rows take.
    pub const QUOTA_BYTES: u64 = 4 << 30;
    pub const CHECKPOINT_FLOOR_BYTES: u64 = 1 << 20;

    pub fn new(names: Vec<String>, signup: Token) -> Self {
        Self {
            names,
            signup,
            web_push_key: None,
            embedded: None,
            max_accounts: Self::MAX_ACCOUNTS,
            quota_bytes: Self::QUOTA_BYTES,
            checkpoint_floor_bytes: Self::CHECKPOINT_FLOOR_BYTES,
            entries_at_once: 1024,
            letters_at_once: 16,
            holds_pushes: true,
        }
    }
}

impl Session {
    pub fn open(relay: &Relay, now: i64, rng: &mut impl CryptoRng) -> (Self, Vec<Output>) {
        let (id, deadline) = (Token::random(rng), after(now, HANDSHAKE));
        let web_push_key = relay.policy.web_push_key.clone();
        let challenge =
            RelayFrame::Challenge(Challenge { version: VERSION, nonce: id, time: now, web_push_key });
        let session =
            Self { id, phase: Phase::Challenged { deadline }, unwritten_bytes: 0, alarm: Some(deadline) };
        (session, vec![Output::Send(challenge), Output::WakeAt(deadline)])
    }

    /// `forward` is [`Output::Publish`] for a new entry, which need not wait for the step's commit. If the commit
    /// never comes, the machines that were sent the entry recover as they do from a restored relay.
    pub async fn step(
        &mut self,
        relay: &Relay,
        input: Input,
        now: i64,
        rng: &mut impl CryptoRng,
        forward: &(dyn Fn(AccountId, Event) + Sync),
    ) -> Vec<Output> {
        match input {
            Input::Drained => self.unwritten_bytes = 0,
            Input::Timer => self.alarm = None,
            _ => {}
        }
        let fresh = Token::random(rng);
        let mut step =
            Step { relay, now, fresh, forward, outputs: Vec::new(), unwritten_bytes: self.unwritten_bytes };
        let had_room = step.has_room();
        if let Err(end) = self.advance(&mut step, input).await {
            self.end(&mut step, end).await;
            return step.outputs;
        }
        if had_room && !step.has_room() {
            step.outputs.push(Output::Drain);
        }
        self.unwritten_bytes = step.unwritten_bytes;
        let deadline = self.phase.deadline();
        if deadline != self.alarm {
            self.alarm = deadline;
            step.outputs.extend(deadline.map(Output::WakeAt));
        }
        step.outputs
    }

    async fn advance(&mut self, step: &mut Step<'_>, input: Input) -> Result<(), End> {
        match (&mut self.phase, input) {
            (Phase::Ended, _) => {}
            (_, Input::Closed) => return Err(End::Quietly),
            (_, Input::Refuse(refusal)) => return Err(refusal.into()),
            (Phase::Challenged { .. }, Input::Frame(DeviceFrame::Hello(hello))) => {
                self.phase = Phase::Member(Box::new(hello::admit(step, self.id, *hello).await?));
            }
            (
                Phase::Challenged { .. },
                Input::Frame(DeviceFrame::Knock { mailbox, device, introduction }),
            ) => {
                self.phase = Phase::Joiner(Joiner::knock(step, mailbox, device, introduction).await?);
            }
            (Phase::Challenged { .. }, Input::Frame(_)) => {
                return Err(malformed("a frame came before the hello"));
            }
            (Phase::Challenged { deadline }, _) if step.now >= *deadline => {
                return Err(Refusal::Unavailable("the hello took too long".into()).into());
            }
            (Phase::Challenged { .. }, _) => {}
            (Phase::Joiner(joiner), input) => joiner.handle(step, input).await?,
            (Phase::Member(member), input) => member.handle(step, input).await?,
        }
        Ok(())
    }

    async fn end(&mut self, step: &mut Step<'_>, end: End) {
        let refusal = match end {
            End::Quietly => None,
            End::Refused(refusal) => Some(refusal),
            End::Store(error) => {
                tracing::warn!(%error, "ending a session");
                let cause = if matches!(error, StoreError::Full) {
                    "its disk is full"
                } else {
                    "its database failed"
                };
                Some(Refusal::Unavailable(cause.into()))
            }
        };
        step.outputs.extend(refusal.map(|refusal| Output::Send(RelayFrame::Refused(refusal))));
        let left = match std::mem::replace(&mut self.phase, Phase::Ended) {
            Phase::Member(member) => member.leave(step).await,
            Phase::Joiner(joiner) => joiner.leave(step).await,
            Phase::Challenged { .. } | Phase::Ended => Ok(()),
        };
        if let Err(error) = left {
            tracing::warn!(%error, "could not record the end of a session");
        }
        step.outputs.push(Output::Close);
    }
}

enum Phase {
    Challenged { deadline: i64 },
    Joiner(Joiner),
    Member(Box<Member>),
    Ended,
}

impl Phase {
    fn deadline(&self) -> Option<i64> {
        match self {
            Self::Challenged { deadline } => Some(*deadline),
            Self::Joiner(joiner) => Some(joiner.deadline),
            Self::Member(member) => member.deadline(),
            Self::Ended => None,
        }
    }
}

/// What one call of [`Session::step`] works with.
struct Step<'a> {
    relay: &'a Relay,
    now: i64,
    /// The one random name that a step can need.
    fresh: Token,
    forward: &'a (dyn Fn(AccountId, Event) + Sync),
    outputs: Vec<Output>,
    unwritten_bytes: usize,
}

impl<'a> Step<'a> {
    fn store(&self) -> &'a Store {
        &self.relay.store
    }

    fn send(&mut self, frame: RelayFrame) {
        self.unwritten_bytes +=
            postcard::experimental::serialized_size(&frame).unwrap_or(0) + QUEUED_FRAME_BYTES;
        self.outputs.push(Output::Send(frame));
    }

    fn has_room(&self) -> bool {
        self.unwritten_bytes < BATCH_BYTES
    }

    /// Ends the step's sending, and carries on in a later one. What changes until the subscription stands is
    /// then found in the store.
    fn subscribe(&mut self, account: AccountId) {
        self.outputs.push(Output::Subscribe(account));
        self.unwritten_bytes += BATCH_BYTES;
    }

    /// It precedes the step's outputs, so machines have an entry before they hear of the mail that it ended.
    fn forward(&self, account: AccountId, entry: &Entry) {
        // Events wait in memory for the busiest session, so a large entry is left for each to read.
        let is_large = entry.sealed.body.len() > 2 * BATCH_BYTES;
        let event =
            if is_large { Event::Head(entry.cursor.position) } else { Event::Appended(entry.clone().into()) };
        (self.forward)(account, event);
    }

    fn publish(&mut self, account: AccountId, topics: Topics) {
        self.outputs.push(Output::Publish(account, Event::Changed(topics)));
    }
}

/// Why a session ends.
enum End {
    Quietly,
    Refused(Refusal),
    Store(StoreError),
}

impl From<Refusal> for End {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<StoreError> for End {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

fn malformed(what: impl ToString) -> End {
    Refusal::Malformed(what.to_string()).into()
}

/// Refuses a device that has brought more than `limit` of `what`.
fn at_most(limit: usize, count: usize, what: &str) -> Result<(), End> {
    if count > limit { Err(Refusal::OverLimit(format!("{limit} {what}")).into()) } else { Ok(()) }
}

fn after(now: i64, duration: Duration) -> i64 {
    now.saturating_add(duration.as_millis() as i64)
}

/// Kept in the store, so that a rotation reaches running relays at once.
pub(crate) const SIGNUP_SETTING: &str = "signup-token";
/// About what a frame costs in a queue besides its bytes.
const QUEUED_FRAME_BYTES: usize = 64;
