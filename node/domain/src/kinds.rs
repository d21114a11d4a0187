//! What the store needs to know of each kind of document: how to file it, and how many to keep.

use crate::Fields;
use crate::notifications::{self, delivery};
use crate::work;
use crate::{secrets, usage, usage::ledger};

/// The indexed columns of a document, by which lists find it. They depend on its fields alone, never on the
/// time or the machine, and a kind that this version does not know gets the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filing {
    /// Which list it is on, such as `open` or `settled`.
    pub shelf: &'static str,
    /// Its place on the shelf: lists give the highest first, and expiry takes the lowest.
    pub rank: i64,
    /// One more thing to look it up by, such as its parent's id.
    pub tag: Option<String>,
    /// The id of the machine that it belongs to, by which a shelf can be filtered.
    pub machine: Option<String>,
}

pub fn file(kind: &str, fields: &Fields) -> Filing {
    match kind {
        notifications::KIND => notifications::file(fields),
        delivery::KIND => delivery::file(fields),
        secrets::KIND => secrets::file(fields),
        secrets::request::KIND => secrets::request::file(fields),
        ledger::PAGE_KIND | ledger::ROW_KIND | ledger::METER_KIND | usage::ALERT_KIND => {
            ledger::file(kind, fields)
        }
        work::KIND => work::Work(fields).filing(),
        _ => Filing::default(),
    }
}

/// A shelf that expires by count.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub kind: &'static str,
    pub shelf: &'static str,
    pub keep: usize,
}

pub const RETENTION: &[Retention] = &[
    Retention { kind: work::KIND, shelf: work::Phase::Settled.name(), keep: work::KEEP_SETTLED },
    // Far more open questions than a person could face, so that only a runaway script loses any.
    Retention { kind: notifications::KIND, shelf: notifications::ASKING, keep: 10_000 },
    Retention { kind: notifications::KIND, shelf: notifications::UNREAD, keep: 2000 },
    Retention { kind: notifications::KIND, shelf: notifications::READ, keep: 1000 },
    Retention { kind: notifications::KIND, shelf: notifications::DISMISSED, keep: 1000 },
    Retention { kind: delivery::KIND, shelf: delivery::WAITING, keep: 20_000 },
    Retention { kind: delivery::KIND, shelf: delivery::ENDED, keep: 1000 },
    Retention { kind: delivery::KIND, shelf: delivery::SUPPRESSED, keep: 500 },
    Retention { kind: delivery::KIND, shelf: delivery::UNCLAIMED, keep: 5000 },
    // A deletion is kept long enough for every machine that had the secret to hear of it.
    Retention { kind: secrets::KIND, shelf: secrets::GONE, keep: 1000 },
    Retention { kind: secrets::request::KIND, shelf: secrets::request::CLOSED, keep: 100 },
    // Months of rows at twenty a day, and few enough to read at once. Their cost stays in the ledger's pages.
    Retention { kind: ledger::ROW_KIND, shelf: ledger::RECENT, keep: 2000 },
    // A chat that is resumed after its meter has expired counts again, so meters outlast rows.
    Retention { kind: ledger::METER_KIND, shelf: ledger::RECENT, keep: 10_000 },
    Retention { kind: usage::ALERT_KIND, shelf: ledger::RECENT, keep: 5000 },
];

/// Whether a machine that joins an account only fills the keys that the account has not set.
pub fn yields_on_join(kind: &str) -> bool {
    [crate::settings::KIND, crate::linked::KIND].contains(&kind)
}

/// Whether a field that a deletion took returns with its document, when an edit that the deletion had not seen
/// brings that back. A field that can also be dropped by itself never does: a question that was over would be open.
pub fn comes_back(kind: &str, key: &str) -> bool {
    match kind {
        work::KIND => !work::ASK_KEYS.iter().any(|prefix| key.starts_with(prefix)),
        secrets::request::KIND => key != "answer",
        secrets::KIND | crate::settings::KIND | crate::linked::KIND | crate::devices::COMMANDS_KIND => false,
        _ => true,
    }
}
