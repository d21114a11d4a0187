//! A shared secret's value, and who was given its key.
//!
//! Each value is an edition, with a key that is made for it and sealed to the machines that may read it then.
//! So a machine that was left out of one edition can read no later one, whatever it kept.
//!
//! | Field | Holds |
//! |---|---|
//! | `edition/<author>` | That machine's last edition, or `null` for a deletion. The latest counts. |
//! | `key/<machine>/<edition>` | The edition's key, sealed to that machine |
//! | `ended/<machine>` | An edition was made in the knowledge of that machine's removal, so its own never count |
//! | `value` | The value as version 0.1 shared it, under the secret's own key. It counts until there is an edition. |

use std::fmt::Display;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{CIRCLE, GRANT, Secret};
use crate::{Cell, Edit};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Edition<Sealed> {
    pub id: String,
    pub sealed: Sealed,
}

/// Where a secret's value is.
#[derive(Debug, PartialEq)]
pub enum Custody<Sealed> {
    /// Only on the machine that set it.
    Private,
    Shared(Edition<Sealed>),
    /// Shared by version 0.1, and not set since.
    SharedUnderOwnKey(Sealed),
    /// It was shared, then deleted for every machine.
    Deleted,
}

impl<'a> Secret<'a> {
    pub fn custody<Sealed: DeserializeOwned>(self) -> Custody<Sealed> {
        match (self.latest(), self.0.cell(VALUE)) {
            (Some(edition), _) => edition.value().map_or(Custody::Deleted, Custody::Shared),
            (None, Some(value)) => value.value().map_or(Custody::Deleted, Custody::SharedUnderOwnKey),
            (None, None) => Custody::Private,
        }
    }

    /// An edition's key, if it has been sealed to this machine.
    pub fn key<Sealed: DeserializeOwned>(self, machine: impl Display, edition: &str) -> Option<Sealed> {
        self.0.get(&format!("{KEY}{machine}/{edition}"))
    }

    /// The machines that an edition's key has been sealed to.
    pub(super) fn readers_of(self, edition: &str) -> Vec<&'a str> {
        let keys = self.0.under(KEY).filter_map(|(rest, _)| rest.split_once('/'));
        keys.filter(|(_, of)| *of == edition).map(|(machine, _)| machine).collect()
    }

    /// Makes `edition` the value. `removed` is every machine that its author knows to be out of the account.
    pub fn publish(self, author: impl Display, edition: Edition<impl Serialize>, removed: &[String]) -> Edit {
        // Version 0.1 reports an empty value as damaged, where it would go on giving out a stale one.
        self.supersede(removed).mark(format!("{EDITION}{author}"), edition).set(VALUE, "")
    }

    /// Deletes it for every machine.
    pub fn delete_everywhere(self, author: impl Display, removed: &[String]) -> Edit {
        let edit = self.supersede(removed).and(self.forget_under(GRANT)).and(self.forget_under(CIRCLE));
        edit.mark(format!("{EDITION}{author}"), None::<()>).mark(VALUE, None::<()>)
    }

    /// Drops all that is sealed to a machine, history and all.
    pub fn shut_out(self, machine: impl Display) -> Edit {
        self.forget_under(&format!("{KEY}{machine}/")).and(self.forget_under(&format!("{GRANT}{machine}")))
    }

    fn latest(self) -> Option<&'a Cell> {
        let counts = |author: &str| self.0.cell(&format!("{ENDED}{author}")).is_none();
        self.0.under(EDITION).filter(|(author, _)| counts(author)).map(|(_, cell)| cell).max()
    }

    /// Forgetting sheds the history, and the old values in it.
    fn supersede(self, removed: &[String]) -> Edit {
        let edit = self.forget_under(EDITION).and(self.forget_under(KEY));
        removed.iter().fold(edit, |edit, machine| edit.set(format!("{ENDED}{machine}"), true))
    }

    fn forget_under(self, prefix: &str) -> Edit {
        self.0.under(prefix).fold(Edit::new(), |edit, (rest, _)| edit.forget(format!("{prefix}{rest}")))
    }
}

pub fn give_key(machine: impl Display, edition: &str, sealed_key: impl Serialize) -> Edit {
    Edit::new().set(format!("{KEY}{machine}/{edition}"), sealed_key)
}

const EDITION: &str = "edition/";
const KEY: &str = "key/";
const ENDED: &str = "ended/";
const VALUE: &str = "value";
