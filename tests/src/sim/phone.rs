//! A simulated phone: as much of a viewer as exercises the machines and the relay.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    time::Duration,
};

use belfry_sync_proto::{
    DeviceFrame, DeviceId, Hello, Identity, Introduction, Keyring, Mail, Placement, Purpose, Refusal,
    RelayFrame, Role, Roster, Sealed, Token,
};
use flate2::read::DeflateDecoder;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use crate::providers::Subscriber;

pub struct Phone {
    /// The value of each view that it could open.
    pub views: BTreeMap<String, Value>,
    /// The result of each command, by number.
    pub results: BTreeMap<usize, Value>,
    /// The asks that pushes have told it of.
    pub rung: BTreeSet<String>,
    /// Whether the relay accepts it.
    pub online: bool,
    pub(super) placement: Placement,
    identity: Identity,
    subscriber: Subscriber,
    roster: Roster,
    keys: Option<Keyring>,
    commands: Vec<(Token, Vec<u8>)>,
    redial_at: Duration,
}

impl Phone {
    pub fn introduction(identity: &Identity) -> Introduction {
        Introduction {
            member: identity.member(Role::Phone),
            name: "phone".into(),
            platform: "simulated".into(),
        }
    }

    pub fn new(identity: Identity, roster: Roster, placement: Placement) -> Self {
        let (views, results, commands) = Default::default();
        Self {
            views,
            results,
            rung: BTreeSet::new(),
            subscriber: Subscriber::new(&identity.id().to_string()),
            online: false,
            placement,
            identity,
            roster,
            keys: None,
            commands,
            redial_at: Duration::ZERO,
        }
    }

    pub fn id(&self) -> DeviceId {
        self.identity.id()
    }

    pub fn is_removed(&self) -> bool {
        self.roster.removed().contains(&self.id())
    }

    pub fn commands(&self) -> usize {
        self.commands.len()
    }

    /// A command's frame, sealed afresh, as a relay that replays it or a phone that is unsure would send it.
    pub fn frame(&self, number: usize, rng: &mut StdRng) -> Option<DeviceFrame> {
        let ((id, plaintext), keys) = (&self.commands[number], self.keys.as_ref()?);
        let command = Sealed::new(Purpose::Command, plaintext, (&self.identity, &self.roster, keys), rng)?;
        Some(DeviceFrame::Command { id: *id, command })
    }

    /// Returns the command's number, and its frame if the phone is connected.
    pub fn command(&mut self, method: &str, params: Value, rng: &mut StdRng) -> (usize, Option<DeviceFrame>) {
        let (id, number) = (Token::random(rng), self.commands.len());
        let command = json!({"id": id, "number": number + 1, "method": method, "params": params});
        self.commands.push((id, command.to_string().into()));
        (number, self.frame(number, rng))
    }

    /// The params of `push.register`.
    pub(super) fn registration(&self) -> Value {
        let (keys, route) = (&self.subscriber.keys, json!({"apns": {"token": self.id(), "sandbox": false}}));
        json!({"route": route, "publicKey": keys.public_key, "authSecret": keys.auth_secret})
    }

    pub(super) fn ring(&mut self, envelope: &[u8]) {
        let message: Value =
            serde_json::from_slice(&self.subscriber.open(envelope).expect("a push opens")).expect("JSON");
        let about = message["notification"]["data"]["about"].as_str().expect("a push says what it is about");
        let about: Value = serde_json::from_str(about).expect("JSON");
        self.rung.extend(about["askId"].as_str().map(String::from));
    }

    pub(super) fn may_dial(&self, time: Duration) -> bool {
        !self.is_removed() && self.redial_at <= time
    }

    pub(super) fn disconnected(&mut self, redial_at: Duration) {
        (self.online, self.keys, self.redial_at) = (false, None, redial_at);
    }

    /// Returns the frames to send in answer.
    pub fn receive(&mut self, frame: RelayFrame, rng: &mut StdRng) -> Vec<DeviceFrame> {
        match frame {
            RelayFrame::Challenge(challenge) => {
                return vec![DeviceFrame::Hello(self.hello(challenge.nonce).into())];
            }
            RelayFrame::Roster(records) => {
                self.roster = self.roster.successor(&records).expect("a valid roster");
                self.keys = Keyring::unlock(&self.roster, &self.identity);
                let unanswered = (0..self.commands.len()).filter(|number| !self.results.contains_key(number));
                return unanswered.filter_map(|number| self.frame(number, rng)).collect();
            }
            RelayFrame::Presence(_) => self.online = true,
            RelayFrame::View { name, view } => {
                let mut json = String::new();
                DeflateDecoder::new(&self.open(Purpose::View, &view)[..])
                    .read_to_string(&mut json)
                    .expect("deflate");
                self.views.insert(name, serde_json::from_str::<Value>(&json).expect("JSON")["value"].take());
            }
            RelayFrame::Mail { id, mail: Mail::Result(result) } => {
                let result = serde_json::from_slice(&self.open(Purpose::Result, &result)).expect("JSON");
                let number =
                    self.commands.iter().position(|(sent, _)| *sent == id).expect("a command of ours");
                self.results.insert(number, result);
                return vec![DeviceFrame::Collected(id)];
            }
            RelayFrame::Refused(Refusal::Moved(notice)) => {
                let placement = Placement::verify(&notice, &self.roster);
                self.placement = placement.unwrap_or_else(|| self.placement.clone());
            }
            _ => {}
        }
        Vec::new()
    }

    fn open(&self, purpose: Purpose, sealed: &Sealed) -> Vec<u8> {
        let keys = self.keys.as_ref().expect("the roster comes first");
        sealed.open(purpose, &self.roster, keys).expect("a member opens what it is sent").plaintext
    }

    fn hello(&self, nonce: Token) -> Hello {
        let relay_name = self.placement.relay.name(&self.placement.relay.hosts[0]);
        Hello::new(&self.identity, &self.roster, nonce, relay_name, self.placement.moves)
    }
}
