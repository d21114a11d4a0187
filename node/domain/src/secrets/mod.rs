//! Secrets: what may be named and stored, and what the account knows of each.
//!
//! A secret begins on one machine, with a random id and a key of its own. Its document then says only that it
//! exists and who holds it. Sharing adds that key, sealed to each chosen machine, a signed list of those machines,
//! and the value as an [`Edition`]. Two machines that each set the same name have two secrets, and neither
//! replaces the other.

mod edition;
pub mod request;

use std::fmt;

use jiff::Timestamp;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

pub use self::edition::{Custody, Edition, give_key};
use crate::{Edit, Fields, Stamp, kinds::Filing};

pub const KIND: &str = "secret";

/// Holds any key or certificate chain, and fits in one environment variable (Linux allows 128 KiB).
pub const VALUE_BYTES: usize = 64 << 10;
const NAME_BYTES: usize = 128;

/// The shelf of secrets that some machine has or may pull.
pub const LIVE: &str = "live";
pub const GONE: &str = "gone";

/// None of these repeats what was typed, which may be the value in the wrong place.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error(
        "a secret's name must be a valid variable name: letters, digits and `_`, not starting with a digit, \
         and at most {NAME_BYTES} of them, such as STRIPE_API_KEY"
    )]
    Name,
    #[error("a secret cannot be empty; check the command or file that was to supply it")]
    Empty,
    #[error("the secret is too large: the limit is {} KiB; store a key that unlocks it", VALUE_BYTES >> 10)]
    TooLarge,
}

/// A name that every shell accepts for a variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    pub fn new(typed: &str) -> Result<Self, Invalid> {
        let valid = typed.len() <= NAME_BYTES
            && typed.starts_with(|first: char| !first.is_ascii_digit())
            && typed.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        valid.then(|| Self(typed.into())).ok_or(Invalid::Name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A secret's exact bytes. It has no `Debug`, `Display` or `Serialize`, so it cannot be printed by accident.
pub struct Value(Vec<u8>);

impl Value {
    pub fn new(bytes: Vec<u8>) -> Result<Self, Invalid> {
        match bytes.len() {
            0 => Err(Invalid::Empty),
            1..=VALUE_BYTES => Ok(Self(bytes)),
            _ => Err(Invalid::TooLarge),
        }
    }

    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

/// A secret's document.
#[derive(Clone, Copy)]
pub struct Secret<'a>(pub &'a Fields);

impl<'a> Secret<'a> {
    pub fn name(self) -> Option<String> {
        self.0.get("name")
    }

    /// `None` for a secret of the whole account.
    pub fn project(self) -> Option<String> {
        self.0.get("project")
    }

    pub fn updated_at(self) -> Option<Timestamp> {
        self.0.get("updatedAt")
    }

    /// The secret's own key, if it has been sealed to this machine.
    pub fn grant<Sealed: DeserializeOwned>(self, machine: impl fmt::Display) -> Option<Sealed> {
        self.0.get(&format!("{GRANT}{machine}"))
    }

    /// The machines that can read its present value, whether or not they have pulled it yet.
    pub fn readers(self) -> Vec<&'a str> {
        match self.custody::<IgnoredAny>() {
            Custody::Deleted => Vec::new(),
            Custody::Shared(edition) => self.readers_of(&edition.id),
            Custody::Private | Custody::SharedUnderOwnKey(_) => {
                let mut readers: Vec<_> =
                    self.marked(HELD).chain(self.marked(GRANT)).map(|(id, _)| id).collect();
                readers.sort_unstable();
                readers.dedup();
                readers
            }
        }
    }

    /// The machines that it was shared with in this account, and the one that had it before. Any other holder
    /// came by its key under another identity.
    pub fn chosen(self, has_seat: impl Fn(&str) -> bool) -> Vec<&'a str> {
        let grants: Vec<_> = self.marked(GRANT).filter(|(machine, _)| has_seat(machine)).collect();
        let first_share = grants.iter().map(|&(_, stamp)| stamp).min();
        let owners = self.marked(HELD).filter(|&(_, stamp)| Some(stamp) <= first_share);
        owners.chain(grants).map(|(machine, _)| machine).collect()
    }

    /// What holders have signed of who may read it.
    pub fn lists<Sealed: DeserializeOwned>(self) -> impl Iterator<Item = Sealed> {
        self.0.under(CIRCLE).filter_map(|(_, cell)| cell.value())
    }

    pub fn has_list(self, name: &str) -> bool {
        self.0.cell(&format!("{CIRCLE}{name}")).is_some()
    }

    fn marked(self, prefix: &'static str) -> impl Iterator<Item = (&'a str, Stamp)> {
        self.0
            .under(prefix)
            .filter(|(_, cell)| &*cell.json != "null")
            .map(|(machine, cell)| (machine, cell.stamp))
    }
}

pub fn describe(name: &Name, project: Option<&str>, now: Timestamp) -> Edit {
    Edit::new().set("name", name.as_str()).set("project", project).set("updatedAt", now)
}

pub fn hold(machine: impl fmt::Display, held: bool) -> Edit {
    Edit::new().set(format!("{HELD}{machine}"), held.then_some(true))
}

pub fn add_list(name: &str, sealed_list: impl Serialize) -> Edit {
    Edit::new().set(format!("{CIRCLE}{name}"), sealed_list)
}

pub fn grant(machine: impl fmt::Display, sealed_key: impl Serialize) -> Edit {
    Edit::new().set(format!("{GRANT}{machine}"), sealed_key)
}

pub(crate) fn file(fields: &Fields) -> Filing {
    Filing {
        shelf: if Secret(fields).readers().is_empty() { GONE } else { LIVE },
        rank: fields.newest().map_or(0, |stamp| stamp.time().as_microsecond()),
        tag: Secret(fields).name(),
        machine: None,
    }
}

const HELD: &str = "held/";
const GRANT: &str = "grant/";
const CIRCLE: &str = "circle/";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_variable_names() {
        for name in ["A", "_a1", "STRIPE_API_KEY"] {
            assert_eq!(Name::new(name).unwrap().as_str(), name);
        }
        for name in ["", "1A", "A-B", "A=b", "A B", "É", "A\n", &"A".repeat(129)] {
            assert_eq!(Name::new(name), Err(Invalid::Name), "{name}");
        }
    }

    #[test]
    fn values_have_a_size() {
        assert_eq!(Value::new(vec![]).err(), Some(Invalid::Empty));
        assert!(Value::new(vec![0; VALUE_BYTES]).is_ok());
        assert_eq!(Value::new(vec![0; VALUE_BYTES + 1]).err(), Some(Invalid::TooLarge));
    }

    fn at(micros: u64) -> Stamp {
        Stamp { micros, writer: 0 }
    }

    fn edition(id: &str) -> Edition<String> {
        Edition { id: id.into(), sealed: "sealed".into() }
    }

    #[test]
    fn a_machine_reads_a_secret_while_it_has_the_present_key() {
        let mut fields = Fields::default();
        fields.apply(hold("a", true), at(1));
        assert_eq!(Secret(&fields).custody::<String>(), Custody::Private);

        let keys = give_key("a", "1", "ka").and(give_key("b", "1", "kb")).and(grant("b", "own"));
        fields.apply(Secret(&fields).publish("a", edition("1"), &[]).and(keys), at(2));
        assert_eq!(Secret(&fields).readers(), ["a", "b"]);

        fields.apply(Secret(&fields).publish("a", edition("2"), &[]).and(give_key("a", "2", "ka")), at(3));
        assert_eq!((Secret(&fields).readers(), Secret(&fields).key::<String>("b", "1")), (vec!["a"], None));

        fields.apply(Secret(&fields).delete_everywhere("a", &[]), at(4));
        assert_eq!(Secret(&fields).custody::<String>(), Custody::Deleted);
        assert_eq!((Secret(&fields).grant::<String>("b"), file(&fields).shelf), (None, GONE));
    }

    #[test]
    fn a_holder_that_came_after_the_first_share_was_not_chosen() {
        let mut fields = Fields::default();
        for (micros, edit) in
            (1..).zip([hold("a", true), grant("b", "own"), hold("b", true), hold("back", true)])
        {
            fields.apply(edit, at(micros));
        }
        assert_eq!(Secret(&fields).chosen(|_| true), ["a", "b"]);
        assert!(Secret(&fields).chosen(|machine| machine == "back").is_empty());
    }
}
