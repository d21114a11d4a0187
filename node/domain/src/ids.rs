//! When the start of an id may stand for the whole.
//!
//! Ids that people choose begin each other (`job1`, `job10`), so a command meant for one that is gone would hit
//! another. Only a generated id can be abbreviated: one that has a generator's form, and that nobody chose.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Edit, Fields};

/// What an id names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Family {
    Row,
    Ask,
    Notification,
    SecretRequest,
    Device,
    Route,
}

impl Family {
    /// Whether `id` has the form of one that Belfry or an agent generates.
    pub fn generates(self, id: &str) -> bool {
        self.forms().iter().any(|form| id.len() == form.len() && begins(form, id))
    }

    /// Whether `typed` could be the start of a generated id. If not, it is to be taken as it is.
    pub fn may_be_short(self, typed: &str) -> bool {
        typed.len() >= SHORTEST
            && !self.generates(typed)
            && self.forms().iter().any(|form| begins(form, typed))
    }

    /// Whether `typed` may stand for `id`, provided that nobody chose that.
    pub fn abbreviates(self, typed: &str, id: &str) -> bool {
        id.starts_with(typed) && self.may_be_short(typed) && self.generates(id)
    }

    fn forms(self) -> &'static [&'static str] {
        match self {
            Self::Row => &[DOCUMENT, UUID, OPENCODE_CHAT],
            Self::Ask => &[ASK, ASK_OF_SEVERAL],
            Self::Notification | Self::SecretRequest => &[DOCUMENT],
            Self::Device => &[DEVICE],
            Self::Route => &[DOCUMENT, DEVICE],
        }
    }
}

/// Records that a new document's id was chosen, if its form would hide that.
pub fn choose(family: Family, id: &str) -> Edit {
    Edit::new().set(CHOSEN, family.generates(id).then_some(true))
}

/// Whether a document's id was chosen, though it has the form of a generated one.
pub fn is_chosen(fields: &Fields) -> bool {
    fields.get(CHOSEN) == Some(true)
}

fn begins(form: &str, text: &str) -> bool {
    let fits = |(wanted, found): (u8, u8)| match wanted {
        b'#' => matches!(found, b'0'..=b'9' | b'a'..=b'f'),
        b'*' => found.is_ascii_alphanumeric(),
        _ => found == wanted,
    };
    text.len() <= form.len() && form.bytes().zip(text.bytes()).all(fits)
}

/// A mistyped number of four digits would begin one of 10,000 rows every seventh time.
const SHORTEST: usize = 6;
const CHOSEN: &str = "chosenId";

// `#` is a hexadecimal digit, and `*` any letter or digit.
const DOCUMENT: &str = "####################";
const DEVICE: &str = "################################";
const ASK: &str = "############";
const ASK_OF_SEVERAL: &str = "############-#";
const UUID: &str = "########-####-####-####-############";
const OPENCODE_CHAT: &str = "ses_**************************";

#[cfg(test)]
mod tests {
    use super::Family::*;

    #[test]
    fn only_a_generated_id_is_abbreviated_and_never_to_a_few_characters() {
        for (family, typed, id, expected) in [
            (Row, "3f9a12", "3f9a12c45b6d7e8f9012", true),
            (Row, "cd958f1d-7a", "cd958f1d-7a76-47cb-99a3-53e361506e90", true),
            (Row, "ses_4b1c", "ses_4b1c0a2e5ffeQm3xT7LpZk90Ab", true),
            (Ask, "3f9a12", "3f9a12c45b6d-2", true),
            (Row, "3f9a1", "3f9a12c45b6d7e8f9012", false),
            (Row, "nightly-1", "nightly-10", false),
            (Row, "202701", "20270104", false),
            (Row, "cd958f1d", "cd958f1d-retry", false),
        ] {
            assert_eq!(family.abbreviates(typed, id), expected, "{typed} for {id}");
        }
    }

    #[test]
    fn a_whole_id_needs_no_looking_up() {
        for id in ["release", "job1", "3f9a12c45b6d7e8f9012", "cd958f1d-7a76-47cb-99a3-53e361506e90"] {
            assert!(!Row.may_be_short(id), "{id}");
        }
    }
}
