//! Every bound that both sides of the wire rely on. `docs/limits.md` lists them for users.

use std::time::Duration;

/// Twice the 50 devices that an account is designed for, and then some.
pub const DEVICES: usize = 128;
/// Past this no device is added, which leaves room to remove every one that is there.
pub const ROSTER_BYTES_FOR_ADDING: usize = 1 << 20;
pub const ROSTER_BYTES: usize = 4 << 20;

/// Holds the largest roster, or the largest entry with its pushes.
pub const FRAME_BYTES: usize = 16 << 20;
/// One sealed entry or checkpoint chunk. Holds the largest document with its history.
pub const ENTRY_BYTES: usize = 12 << 20;
/// Senders stop filling an entry or a log frame here, so that big transfers flow in steps.
pub const BATCH_BYTES: usize = 256 << 10;
/// Appends that a machine may have sent without seeing them in the log.
pub const APPENDS_IN_FLIGHT: usize = 32;

pub const VIEW_BYTES: usize = 1 << 20;
/// Distinct view names in one account.
pub const VIEWS: usize = 16;
/// A sealed command, result, introduction or welcome.
pub const MAIL_BYTES: usize = 256 << 10;
/// Commands that one phone or browser may have waiting.
pub const COMMANDS_WAITING: usize = 256;
/// How long one machine has a piece of mail to itself.
pub const MAIL_LEASE: Duration = Duration::from_secs(15);

pub const PAIRING_LIFETIME: Duration = Duration::from_secs(600);
/// How long after its code's end a device that was added may still make its first connection.
pub const ARRIVAL_GRACE: Duration = Duration::from_secs(60);
/// Unused pairing codes in one account.
pub const OPEN_INVITATIONS: usize = 32;

/// From connecting to the relay's verdict on the device.
pub const HANDSHAKE: Duration = Duration::from_secs(10);
/// How soon an idle device notices a restarted relay. Proxies and NATs wait a minute before they forget.
pub const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// A connection that has been silent this long is dead.
pub const IDLE: Duration = Duration::from_secs(15);
