//! Runs the engine in real time: gathers what is ready, takes one step, and passes the outputs on.

use std::{collections::HashMap, future::pending, sync::Arc};

use belfry_sync_proto::{DeviceFrame, RelayAddress};
use tokio::{
    sync::{Notify, broadcast, mpsc},
    task::yield_now,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Clock, Spool,
    handle::{Handle, Message, Responder},
};
use crate::{
    Engine, StoreError,
    engine::{Call, Farewell, Input, News, Output},
    host,
    link::{self, LinkEvent},
};

pub(super) struct Driver {
    engine: Engine,
    clock: Clock,
    spool: Spool,
    messages: mpsc::Receiver<Message>,
    news: broadcast::Sender<Arc<News>>,
    watchers: Arc<()>,
    responders: HashMap<u64, Responder>,
    next_call: u64,
    link: Option<Link>,
    shortcut: Option<(RelayAddress, RelayAddress)>,
    farewell: Option<(Farewell, AbortOnDropHandle<()>)>,
    stopping: bool,
}

struct Link {
    addresses: (RelayAddress, RelayAddress),
    events: mpsc::Receiver<LinkEvent>,
    frames: Option<mpsc::UnboundedSender<DeviceFrame>>,
    hurry: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Driver {
    pub(super) fn new(engine: Engine, clock: Clock, spool: Spool) -> (Self, Handle) {
        let (sender, messages) = mpsc::channel(CALLS_PER_STEP);
        let (news, watchers) = (broadcast::Sender::new(NEWS_BACKLOG), Arc::new(()));
        let handle = Handle { messages: sender, news: news.clone(), watchers: Arc::downgrade(&watchers) };
        let responders = HashMap::new();
        let (link, shortcut, farewell) = (None, None, None);
        (
            Self {
                engine,
                clock,
                spool,
                messages,
                news,
                watchers,
                responders,
                next_call: 0,
                link,
                shortcut,
                farewell,
                stopping: false,
            },
            handle,
        )
    }

    pub(super) async fn run(mut self) -> Result<(), StoreError> {
        while !self.stopping {
            self.steer();
            let mut inputs = self.gather().await;
            self.engine.watched = Arc::strong_count(&self.watchers) > 1;
            let Self { engine, clock, spool, news, responders, link, .. } = &mut self;
            let mut emit = |output| match (output, link.as_mut()) {
                (Output::Reply(id, reply), _) => _ = responders.remove(&id).map(|respond| respond(reply)),
                (Output::News(fresh), _) => _ = news.send(fresh),
                (Output::Resting, _) => host::memory::release(),
                (Output::Send(frame), Some(Link { frames: Some(frames), .. })) => _ = frames.send(frame),
                (Output::HangUp, Some(link)) => link.frames = None,
                (Output::Hurry, Some(link)) => link.hurry.notify_one(),
                (Output::Send(_) | Output::HangUp | Output::Hurry, _) => {}
            };
            let is_call = |input: &Input| matches!(input, Input::Call(_));
            let spooled = if inputs.iter().any(is_call) { spool.waiting() } else { Vec::new() };
            if !spooled.is_empty() {
                // The link's news goes first, so that no frame is sent on a connection that the engine does not know.
                let news = inputs.extract_if(.., |input| !is_call(input)).collect();
                engine.step(news, clock.moment(), &mut emit).await;
                spool.drain(&spooled, engine, clock, &mut emit).await;
            }
            engine.step(inputs, clock.moment(), &mut emit).await;
        }
        self.engine.close().await
    }

    /// Waits for one input, then takes all the others that are ready.
    async fn gather(&mut self) -> Vec<Input> {
        let mut inputs = Vec::new();
        let wake_at = self.engine.wake_at().map(|uptime| Instant::from_std(self.clock.began + uptime));
        tokio::select! {
            message = self.messages.recv() => inputs.extend(self.take_message(message.unwrap_or(Message::Stop))),
            Some(event) = if_any(self.link.as_mut().map(|link| link.events.recv())) => inputs.push(self.take_event(event)),
            () = if_any(wake_at.map(sleep_until)) => inputs.push(Input::Tick),
            _ = if_any(self.farewell.as_mut().map(|(_, task)| task)) => {
                self.farewell = None;
                inputs.push(Input::FarewellSaid);
            }
        }
        for _ in 0..FRAMES_PER_STEP {
            let Some(event) = self.link.as_mut().and_then(|link| link.events.try_recv().ok()) else { break };
            if matches!(event, LinkEvent::Up(..)) {
                // Frames from the connection before would be answered on this one. Unread, they come again.
                inputs.retain(|input| !matches!(input, Input::Frame(_) | Input::Connected(_)));
            }
            inputs.push(self.take_event(event));
        }
        while inputs.len() < CALLS_PER_STEP {
            let waiting = self.messages.len();
            for _ in 0..waiting {
                inputs.extend(self.messages.try_recv().ok().and_then(|message| self.take_message(message)));
            }
            if waiting < BURST {
                break;
            }
            // The socket's reader shares this thread, and has more.
            yield_now().await;
        }
        inputs
    }

    fn take_message(&mut self, message: Message) -> Option<Input> {
        match message {
            Message::Call { caller, method, params, respond } => {
                self.next_call += 1;
                self.responders.insert(self.next_call, respond);
                return Some(Input::Call(Call { id: self.next_call, caller, method, params }));
            }
            Message::DialLocally { advertised, local } => self.shortcut = Some((advertised, local)),
            Message::Stop => self.stopping = true,
        }
        None
    }

    fn take_event(&mut self, event: LinkEvent) -> Input {
        match event {
            LinkEvent::Up(connection, frames) => {
                self.link.iter_mut().for_each(|link| link.frames = Some(frames.clone()));
                Input::Connected(connection)
            }
            LinkEvent::Frame(frame) => Input::Frame(frame),
            LinkEvent::Down(reason) => Input::Disconnected(reason),
        }
    }

    /// Points the link at the engine's destination, and starts a farewell if one is owed.
    fn steer(&mut self) {
        let wanted = self.engine.destination().map(|relay| match &self.shortcut {
            Some((advertised, local)) if advertised == relay => (relay, local),
            _ => (relay, relay),
        });
        if wanted != self.link.as_ref().map(|link| (&link.addresses.0, &link.addresses.1)) {
            self.link = wanted.map(|(relay, dial)| {
                let ((sender, events), hurry) = (mpsc::channel(FRAMES_PER_STEP), Arc::new(Notify::new()));
                let task = tokio::spawn(link::maintain(relay.clone(), dial.clone(), sender, hurry.clone()));
                let addresses = (relay.clone(), dial.clone());
                Link { addresses, events, frames: None, hurry, _task: AbortOnDropHandle::new(task) }
            });
        }
        let owed = self.engine.farewell();
        self.farewell.take_if(|(begun, _)| owed.as_ref().is_none_or(|owed| !owed.is_same_as(begun)));
        if let (Some(owed), None) = (owed, &self.farewell) {
            self.farewell = Some((owed.clone(), AbortOnDropHandle::new(tokio::spawn(link::say(owed)))));
        }
    }
}

pub(super) async fn if_any<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

/// The more calls share a step, the less each costs, and the longer a newcomer waits behind them.
pub(super) const CALLS_PER_STEP: usize = 4096;
/// This many calls at once are a burst, which is worth gathering more of.
const BURST: usize = 16;
/// With frames of a quarter of a megabyte, this bounds what a long catch-up holds in memory.
const FRAMES_PER_STEP: usize = 8;
/// Steps that a subscriber may fall behind.
const NEWS_BACKLOG: usize = 1024;
