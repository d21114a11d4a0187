//! The frames of a connection to the relay.
//!
//! Machines use the binary form: on one QUIC stream, which the relay opens, each frame follows its length
//! (four bytes, big-endian), and on a WebSocket each is one binary message. Phones and browsers use the JSON
//! form in text messages. Variants are numbered by their order, so new ones go last.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    AccountId, Blob, DeviceId, Digest, Identity, Roster, Sealed, Signature, Signed, Token, digest,
    push::{PushOrder, PushOutcome},
};

pub const VERSION: u32 = 2;
/// The QUIC application protocol.
pub const ALPN: &[u8] = b"belfry";
/// The WebSocket for binary frames.
pub const MACHINE_PATH: &str = "/v1/machine";
/// The WebSocket for JSON frames.
pub const VIEWER_PATH: &str = "/v1/viewer";

/// From a device to the relay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum DeviceFrame {
    /// A member's first frame. The relay answers with its roster.
    Hello(Box<Hello>),
    /// A joiner's first and only frame. The relay answers [`RelayFrame::Admitted`] once the inviter has.
    /// The first `device` to knock has the mailbox to itself, and may knock again.
    Knock {
        mailbox: Token,
        device: DeviceId,
        introduction: Blob,
    },
    /// Answered once everything that the relay held at that moment has been sent.
    Ping(u64),
    /// Records that follow the relay's head, taken all or none. Ignored if the head has moved on.
    Extend(Vec<Signed>),
    Append(Append),
    /// Part of a checkpoint. Index 0 begins one, in place of any that this connection had begun.
    Chunk {
        index: u32,
        chunk: Sealed,
    },
    /// Makes the uploaded chunks the checkpoint, if all are there and they cover more than the last one.
    Checkpoint {
        chunks: u32,
        covers: Cursor,
    },
    /// Opens a pairing mailbox. A knock on it comes to this machine as mail.
    Invite {
        mailbox: Token,
    },
    /// Answers a knock, and ends its mail.
    Admit {
        mailbox: Token,
        welcome: Blob,
    },
    /// Replaces the named view, unless the relay holds one made at a later cursor.
    View {
        name: String,
        cursor: Cursor,
        view: Sealed,
    },
    /// From a phone or browser. It waits for a machine under this id, so repeating it is harmless.
    Command {
        id: Token,
        command: Sealed,
    },
    /// A phone or browser has the result of this command.
    Collected(Token),
    /// Leaves a signed [`Placement`](crate::Placement) for the devices that still come here.
    Move(Signed),
    DeleteAccount,
}

/// From the relay to a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum RelayFrame {
    /// The first frame of every connection.
    Challenge(Challenge),
    /// The last frame of a connection that the relay ends.
    Refused(Refusal),
    /// The whole roster: after the hello, and whenever it changes, before anything that names the new head.
    Roster(Vec<Signed>),
    /// Part of the checkpoint, for a machine that began with no cursor. The last part brings it to `covers`.
    Chunk {
        index: u32,
        chunks: u32,
        chunk: Sealed,
        covers: Cursor,
    },
    /// The entries after position `after`, which bring the machine to `cursor`.
    Log {
        after: u64,
        entries: Vec<Logged>,
        cursor: Cursor,
    },
    Pong(u64),
    /// The log has outgrown the checkpoint, and this machine is asked for a new one.
    CheckpointWanted,
    /// Every member that has ever connected: after the hello, and whenever one comes or goes.
    Presence(Vec<Presence>),
    Mail {
        id: Token,
        mail: Mail,
    },
    /// For a phone or browser: each view after the hello, and whenever it changes.
    View {
        name: String,
        view: Sealed,
    },
    /// The relay holds this command and will give it to a machine.
    Queued(Token),
    Admitted {
        welcome: Blob,
        roster: Vec<Signed>,
    },
    /// The account has reached its quota. From an unacknowledged append on, this connection's entries are passed
    /// over. A checkpoint that fits takes the place of the whole log.
    Full {
        quota: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub version: u32,
    pub nonce: Token,
    /// The relay's clock, in Unix milliseconds. It is only ever used to warn of skew.
    pub time: i64,
    /// The VAPID public key that browsers subscribe with.
    pub web_push_key: Option<Blob>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub account: AccountId,
    pub device: DeviceId,
    /// See [`RelayAddress::name`](crate::RelayAddress::name).
    pub relay_name: String,
    /// The device's signature over [`Hello::message`].
    pub proof: Signature,
    /// The roster as the device knows it. The relay takes whatever extends its own.
    pub roster: Vec<Signed>,
    /// Lets the relay take on an account that it does not know.
    pub signup: Option<Token>,
    /// See [`Placement::moves`](crate::Placement::moves).
    pub moves: u32,
    /// Where a machine has read to. With none it gets the checkpoint, then the log.
    pub cursor: Option<Cursor>,
}

impl Hello {
    /// Answers a challenge, with no sign-up token and no cursor.
    pub fn new(device: &Identity, roster: &Roster, nonce: Token, relay_name: String, moves: u32) -> Self {
        let account = roster.account();
        let proof = device.sign(&Self::message(nonce, account, &relay_name));
        let roster = roster.records().to_vec();
        Self { account, device: device.id(), relay_name, proof, roster, signup: None, moves, cursor: None }
    }

    pub fn message(nonce: Token, account: AccountId, relay_name: &str) -> Digest {
        digest("belfry hello", &[&nonce.0, &account.0, relay_name.as_bytes()])
    }
}

/// A place in the log. The relay tags each entry at random, so a restored relay, which gives the same
/// positions to other entries, does not recognise the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Counts from 1.
    pub position: u64,
    pub tag: Token,
}

/// One entry and what the relay commits with it. Ignored if the entry does not name the roster's head: the
/// machine sends it again when the new roster reaches it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Append {
    /// Counts this connection's appends from 0, so that none is skipped or taken twice.
    pub number: u64,
    pub entry: Sealed,
    pub pushes: Vec<PushOrder>,
    pub handled: Vec<Handled>,
}

/// Mail that a machine has dealt with, and the result for its sender if it was a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handled {
    pub id: Token,
    pub result: Option<Sealed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Logged {
    Entry(Sealed),
    /// This connection's append of that number is durable at this position.
    Yours(u64),
}

/// What waits at the relay until a device has dealt with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mail {
    /// For the inviter. Its id is the mailbox.
    Knock(Blob),
    /// For any one machine.
    Command(Sealed),
    /// For the command's sender, under the command's id.
    Result(Sealed),
    /// For any one machine.
    Outcomes(Vec<PushOutcome>),
    /// For the machine that told the relay of a removal: a command that the device left waiting. It is never run.
    Dropped(Sealed),
    /// For the same machine, after the dropped commands.
    Departure(Departure),
    /// For the inviter: this device was added and has not connected in time. Until the mail is handled, it cannot.
    Absent(DeviceId),
}

/// What the relay knew of a device when it took its removal. Times are Unix milliseconds on the relay's clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Departure {
    pub device: DeviceId,
    pub time: i64,
    /// When its latest connection began.
    pub connected_at: Option<i64>,
    /// The relay's latest starts, oldest first. A restore is one of them.
    pub starts: Vec<i64>,
    /// The pairing codes that it had open.
    pub codes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Presence {
    pub device: DeviceId,
    pub online: bool,
    /// When it last connected or disconnected, in Unix milliseconds.
    pub last_seen: i64,
}

/// Why the relay ends a connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Refusal {
    #[error("the relay could not accept what this device sent: {0}")]
    Malformed(String),
    #[error("the relay does not know this account; run `belfry relay use LINK` with its sign-up link")]
    UnknownAccount,
    #[error("the relay does not accept this sign-up link; ask its operator for the current one")]
    BadSignup,
    /// A removed device gets the roster first, as proof.
    #[error("this device is not a member of the account")]
    NotAMember,
    #[error("the account was deleted from this relay")]
    AccountDeleted,
    /// The machine forgets its cursor and connects again.
    #[error("the relay's log does not continue from where this machine stopped")]
    UnknownCursor,
    /// Follows the roster, and holds a signed [`Placement`](crate::Placement).
    #[error("the account has moved to another relay")]
    Moved(Signed),
    #[error("the relay knows no such pairing code; check the link, or run `belfry pair` again")]
    UnknownCode,
    #[error("the pairing code has already been used; run `belfry pair` again for a new one")]
    UsedCode,
    #[error("the pairing code has expired; run `belfry pair` again for a new one")]
    ExpiredCode,
    #[error("the machine that showed the pairing code did not answer; keep it online and pair again")]
    InviterAbsent,
    #[error("over the relay's limit: {0}")]
    OverLimit(String),
    /// Worth trying again.
    #[error("the relay is unavailable: {0}")]
    Unavailable(String),
    /// The code is not used up, so the joiner takes a new identity and knocks again.
    #[error("this device has been in the account before, and needs a new identity to join again")]
    FormerMember,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame is malformed")]
pub struct MalformedFrame;

/// The binary form of a frame, or of a part of one.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("frames are plain data")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, MalformedFrame> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(MalformedFrame),
    }
}
