//! The forms in which a stored secret can turn up in text.

use std::collections::BTreeSet;

use crate::{
    secrets::{Name, Value},
    settings::credentials,
};

/// The value itself, as JSON quotes it, and each of its lines, since a diff puts a sign between them.
pub(super) fn spellings(name: &Name, value: &Value) -> BTreeSet<String> {
    let Ok(value) = str::from_utf8(value.expose()).map(str::trim) else { return BTreeSet::new() };
    if value.len() < SHORTEST || (is_word(value) && !credentials::is_name(name.as_str())) {
        return BTreeSet::new();
    }
    let quoted = serde_json::to_string(value).expect("text is plain data");
    // The armour of a key or certificate is the same in all of them.
    let is_telling = |line: &&str| line.len() >= SHORTEST_LINE && !line.starts_with("-----");
    let lines = value.lines().map(str::trim).filter(is_telling);
    lines.chain([value, &quoted[1..quoted.len() - 1]]).map(String::from).collect()
}

/// Such as `production`. Masking one would spoil ordinary sentences, and they would give it away.
fn is_word(value: &str) -> bool {
    let mut letters = value.chars();
    value.len() <= LONGEST_WORD
        && letters.next().is_some_and(char::is_alphabetic)
        && letters.all(char::is_lowercase)
}

/// Anything shorter is a port, a switch or a number that is found everywhere.
const SHORTEST: usize = 6;
const SHORTEST_LINE: usize = 12;
const LONGEST_WORD: usize = 12;
