//! Real sessions over a real store, with no sockets and a clock that moves only when told to.

use std::{collections::VecDeque, sync::mpsc, time::Duration};

use belfry_relay::{
    Store,
    session::{Input, Output, Policy, Relay, Session},
};
use belfry_sync_proto::{
    AccountId, Append, Cursor, DeviceFrame, Hello, Logged, Mail, Purpose, Refusal, RelayFrame, Role, Token,
};
use belfry_tests::accounts::Account;

pub(crate) struct Stage {
    pub(crate) relay: Relay,
    /// Two machines and a phone.
    pub(crate) account: Account,
    pub(crate) now: i64,
    pub(crate) loses_events: bool,
    lines: Vec<Line>,
}

/// A connection.
#[derive(Clone, Copy)]
pub(crate) struct Peer(usize);

struct Line {
    session: Session,
    device: usize,
    appends: u64,
    heard: Vec<RelayFrame>,
    cursor: Option<Cursor>,
    subscription: Option<AccountId>,
    alarm: Option<i64>,
    is_reading: bool,
    is_closed: bool,
}

pub(crate) const DESK: usize = 0;
pub(crate) const LAPTOP: usize = 1;
pub(crate) const PHONE: usize = 2;
pub(crate) const NAME: &str = "relay.example.org";
pub(crate) const SIGNUP: Token = Token([7; 16]);

impl Stage {
    pub(crate) async fn new(store: Store) -> Self {
        let now = 1_800_000_000_000;
        let relay =
            Relay::start(store, Policy::new(vec![NAME.into()], SIGNUP), now, &mut rand::rng()).await.unwrap();
        let account = Account::new("stage", &[Role::Machine, Role::Phone]);
        Self { relay, account, now, loses_events: false, lines: Vec::new() }
    }

    /// A connection that has had its challenge, and the challenge's nonce.
    pub(crate) fn dial(&mut self) -> (Peer, Token) {
        let (session, outputs) = Session::open(&self.relay, self.now, &mut rand::rng());
        let [Output::Send(RelayFrame::Challenge(challenge)), Output::WakeAt(alarm)] = &outputs[..] else {
            panic!("not a challenge: {outputs:?}")
        };
        self.lines.push(Line {
            session,
            device: 0,
            appends: 0,
            heard: Vec::new(),
            cursor: None,
            subscription: None,
            alarm: Some(*alarm),
            is_reading: true,
            is_closed: false,
        });
        (Peer(self.lines.len() - 1), challenge.nonce)
    }

    /// Sends a valid hello as `alter` leaves it.
    pub(crate) async fn greet(&mut self, device: usize, alter: impl FnOnce(&mut Hello)) -> Peer {
        let peer = self.dial();
        self.greet_on(peer, device, alter).await
    }

    pub(crate) async fn greet_on(
        &mut self,
        (peer, nonce): (Peer, Token),
        device: usize,
        alter: impl FnOnce(&mut Hello),
    ) -> Peer {
        let mut hello = self.account.hello(device, nonce, NAME, SIGNUP);
        alter(&mut hello);
        (self.lines[peer.0].device, self.lines[peer.0].cursor) = (device, hello.cursor);
        self.send(peer, DeviceFrame::Hello(Box::new(hello))).await;
        peer
    }

    /// Connects with no cursor, and takes the roster that must come first.
    pub(crate) async fn connect(&mut self, device: usize) -> Peer {
        self.resume(device, None).await
    }

    pub(crate) async fn resume(&mut self, device: usize, cursor: Option<Cursor>) -> Peer {
        let peer = self.greet(device, |hello| hello.cursor = cursor).await;
        assert_eq!(self.lines[peer.0].heard.remove(0), self.roster());
        peer
    }

    pub(crate) async fn send(&mut self, peer: Peer, frame: DeviceFrame) {
        self.input(peer, Input::Frame(frame)).await;
    }

    /// Appends `text` as the connection's next, and returns how far that connection has then read.
    pub(crate) async fn write(&mut self, peer: Peer, text: &str) -> Cursor {
        self.write_with(peer, text, |_| {}).await;
        self.cursor(peer)
    }

    pub(crate) async fn write_with(&mut self, peer: Peer, text: &str, alter: impl FnOnce(&mut Append)) {
        let line = &mut self.lines[peer.0];
        let mut append = self.account.append(line.device, line.appends, text.as_bytes());
        line.appends += 1;
        alter(&mut append);
        self.send(peer, DeviceFrame::Append(append)).await;
    }

    /// Runs one input and all that follows from it.
    pub(crate) async fn input(&mut self, peer: Peer, input: Input) {
        let mut inputs = VecDeque::from([(peer.0, input)]);
        while let Some((index, input)) = inputs.pop_front() {
            let (sender, forwarded) = mpsc::channel();
            let forward = |account, event| _ = sender.send(Output::Publish(account, event));
            let session = &mut self.lines[index].session;
            let outputs = session.step(&self.relay, input, self.now, &mut rand::rng(), &forward).await;
            for output in forwarded.try_iter().chain(outputs) {
                let line = &mut self.lines[index];
                match output {
                    Output::Send(frame) => line.hear(frame),
                    Output::Drain if line.is_reading => inputs.push_back((index, Input::Drained)),
                    Output::Subscribe(account) => line.subscription = Some(account),
                    Output::Publish(account, event) if !self.loses_events => {
                        let others = (0..self.lines.len()).filter(|&other| other != index);
                        let subscribers =
                            others.filter(|&other| self.lines[other].subscription == Some(account));
                        inputs.extend(subscribers.map(|other| (other, Input::Event(event.clone()))));
                    }
                    Output::WakeAt(time) => line.alarm = Some(time),
                    Output::Close => (line.is_closed, line.subscription, line.alarm) = (true, None, None),
                    Output::Drain | Output::Publish(..) | Output::WakePushWorker => {}
                }
            }
        }
    }

    /// From now on it drains only when a story says so.
    pub(crate) fn stop_reading(&mut self, peer: Peer) {
        self.lines[peer.0].is_reading = false;
    }

    /// Moves the clock on, ringing each alarm at its time.
    pub(crate) async fn wait(&mut self, duration: Duration) {
        let end = self.now + duration.as_millis() as i64;
        let next = |lines: &[Line]| {
            lines.iter().zip(0..).filter_map(|(line, index)| Some((line.alarm?, index))).min()
        };
        while let Some((time, index)) = next(&self.lines).filter(|(time, _)| *time <= end) {
            (self.now, self.lines[index].alarm) = (time, None);
            self.input(Peer(index), Input::Timer).await;
        }
        self.now = end;
    }

    /// Takes all that it has been sent.
    pub(crate) fn everything(&mut self, peer: Peer) -> Vec<RelayFrame> {
        std::mem::take(&mut self.lines[peer.0].heard)
    }

    /// The same, but for who is online and the reports of who has left.
    pub(crate) fn frames(&mut self, peer: Peer) -> Vec<RelayFrame> {
        let mut frames = self.everything(peer);
        frames.retain(|frame| {
            !matches!(frame, RelayFrame::Presence(_) | RelayFrame::Mail { mail: Mail::Departure(_), .. })
        });
        frames
    }

    /// The same as short lines, with what is sealed opened.
    pub(crate) fn heard(&mut self, peer: Peer) -> Vec<String> {
        let frames = self.frames(peer);
        let text = |purpose, sealed: &_| String::from_utf8(self.account.open(purpose, sealed)).unwrap();
        let entry = |logged: &Logged| match logged {
            Logged::Entry(sealed) => text(Purpose::Entry, sealed),
            Logged::Yours(number) => format!("yours {number}"),
        };
        let describe = |frame: RelayFrame| match frame {
            RelayFrame::Log { entries, .. } => entries.iter().map(entry).collect(),
            RelayFrame::Roster(records) => vec![format!("roster {}", records.len())],
            RelayFrame::Chunk { chunk, .. } => vec![format!("chunk {}", text(Purpose::Entry, &chunk))],
            RelayFrame::View { name, view } => vec![format!("{name}: {}", text(Purpose::View, &view))],
            RelayFrame::Mail { mail: Mail::Command(sealed), .. } => vec![text(Purpose::Command, &sealed)],
            RelayFrame::Mail { mail: Mail::Dropped(sealed), .. } => {
                vec![format!("dropped {}", text(Purpose::Command, &sealed))]
            }
            RelayFrame::Mail { mail: Mail::Result(sealed), .. } => vec![text(Purpose::Result, &sealed)],
            RelayFrame::Mail { mail: Mail::Outcomes(outcomes), .. } => {
                outcomes.iter().map(|outcome| format!("{:?}", outcome.verdict)).collect()
            }
            RelayFrame::Queued(id) => vec![format!("queued {}", id.0[0])],
            RelayFrame::Refused(Refusal::Moved(_)) => vec!["Moved".into()],
            RelayFrame::Refused(refusal) => vec![format!("{refusal:?}")],
            other => vec![format!("{other:?}")],
        };
        frames.into_iter().flat_map(describe).collect()
    }

    /// Takes all that it has been sent, which must end with a refusal and the closing of the connection.
    #[track_caller]
    pub(crate) fn refusal(&mut self, peer: Peer) -> Refusal {
        let frames = self.frames(peer);
        let Some(RelayFrame::Refused(refusal)) = frames.last() else { panic!("not refused: {frames:?}") };
        assert!(self.is_closed(peer));
        refusal.clone()
    }

    pub(crate) fn is_closed(&self, peer: Peer) -> bool {
        self.lines[peer.0].is_closed
    }

    pub(crate) fn cursor(&self, peer: Peer) -> Cursor {
        self.lines[peer.0].cursor.expect("it has read something")
    }

    pub(crate) fn roster(&self) -> RelayFrame {
        RelayFrame::Roster(self.account.roster.records().to_vec())
    }
}

impl Line {
    fn hear(&mut self, frame: RelayFrame) {
        assert!(!self.is_closed, "sent after the close: {frame:?}");
        match &frame {
            RelayFrame::Log { after, entries, cursor } => {
                assert_eq!(*after, self.cursor.map_or(0, |cursor| cursor.position), "the log has a gap");
                assert_eq!(after + entries.len() as u64, cursor.position);
                self.cursor = Some(*cursor);
            }
            RelayFrame::Chunk { index, chunks, covers, .. } if index + 1 == *chunks => {
                self.cursor = Some(*covers)
            }
            _ => {}
        }
        self.heard.push(frame);
    }
}

pub(crate) const NOTHING: [&str; 0] = [];

pub(crate) fn token(byte: u8) -> Token {
    Token([byte; 16])
}
