//! The forms in which a stored secret can turn up in text.

use std::collections::BTreeSet;

use crate::{
    secrets::{Name, Value},
    settings::credentials,
};

/// The value itself, as JSON, a shell or a URL quotes it, and each of its lines, since a diff puts a sign between them.
pub(super) fn spellings(name: &Name, value: &Value) -> BTreeSet<String> {
    let Ok(value) = str::from_utf8(value.expose()).map(str::trim) else { return BTreeSet::new() };
    if value.len() < SHORTEST || (is_word(value) && !credentials::is_name(name.as_str())) {
        return BTreeSet::new();
    }
    let quoted = serde_json::to_string(value).expect("text is plain data");
    // The armour of a key or certificate is the same in all of them.
    let is_telling = |line: &&str| line.len() >= SHORTEST_LINE && !line.starts_with("-----");
    let lines = value.lines().map(str::trim).filter(is_telling);
    let plain = lines.chain([value, &quoted[1..quoted.len() - 1]]).map(String::from);
    plain.chain(shell_quoted(value)).chain(percent_encoded(value)).collect()
}

/// Without the quotes around it, since it may be only part of a word.
fn shell_quoted(value: &str) -> impl Iterator<Item = String> {
    let escaped = ESCAPED_SIGNS.into_iter().map(|(anywhere, at_start)| {
        let mut spelling = String::new();
        for c in value.chars() {
            if anywhere.contains(c) || (spelling.is_empty() && at_start.contains(c)) {
                spelling.push('\\');
            }
            spelling.push(c);
        }
        spelling
    });
    escaped.chain([r"'\''", r#"'"'"'"#].map(|quote| value.replace('\'', quote)))
}

/// Encoders differ in the signs that they keep, in the case of their digits and in how they write a space.
fn percent_encoded(value: &str) -> Vec<String> {
    let mut spellings = Vec::new();
    for kept in KEPT_SIGNS {
        for digits in [b"0123456789ABCDEF", b"0123456789abcdef"] {
            let mut spelling = String::new();
            for byte in value.bytes() {
                if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) {
                    spelling.push(byte.into());
                } else {
                    let [high, low] = [byte >> 4, byte & 15].map(|half| digits[usize::from(half)]);
                    spelling.extend([b'%', high, low].map(char::from));
                }
            }
            spellings.extend([spelling.replace("%20", "+"), spelling]);
        }
    }
    spellings
}

/// Such as `production`. Masking one would spoil ordinary sentences, and they would give it away.
fn is_word(value: &str) -> bool {
    let mut letters = value.chars();
    value.len() <= LONGEST_WORD
        && letters.next().is_some_and(char::is_alphabetic)
        && letters.all(char::is_lowercase)
}

/// The signs that get a backslash anywhere, and those that get one only at the start.
const ESCAPED_SIGNS: [(&str, &str); 4] = [
    // Inside double quotes.
    ("$`\"\\", ""),
    // Bash's `printf %q`.
    (" !\"$&'()*,;<>?[\\]^`{|}", "#~"),
    // Zsh's.
    (" \"#$&'()*;<>?[\\]^`{|}~", "="),
    // Every sign that some shell gives a meaning.
    (" !\"#$&'()*,;<>?[\\]^`{|}~", ""),
];
/// By RFC 3986, Python's `quote`, `encodeURIComponent` and a form.
const KEPT_SIGNS: [&str; 4] = ["-._~", "-._~/", "-._~!*'()", "-._*"];

/// Anything shorter is a port, a switch or a number that is found everywhere.
const SHORTEST: usize = 6;
const SHORTEST_LINE: usize = 12;
const LONGEST_WORD: usize = 12;
