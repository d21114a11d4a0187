//! Keeps secrets out of text that is about to be written: this machine's stored values, and well-known tokens.
//!
//! One pass looks for how each begins, and only a hit is looked at further. Mask text before it is clipped or
//! put on one line, since half a secret is no longer known for one.

mod shapes;
mod stored;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, cmp::Reverse, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use self::shapes::{SHAPES, Shape};
use crate::secrets::{Name, Value};

/// It holds secrets' values, so it has no `Debug`.
pub struct Mask {
    beginnings: AhoCorasick,
    /// What each of the beginnings may begin.
    sought: Vec<Sought>,
}

impl Mask {
    pub fn new(secrets: &[(Name, Value)]) -> Self {
        let mut sought = Vec::new();
        for (name, value) in secrets {
            let label = format!("secret {name}");
            let spellings = stored::spellings(name, value).into_iter();
            sought.extend(spellings.map(|spelling| Sought::Stored { spelling, label: label.clone() }));
        }
        for shape in SHAPES {
            sought.extend(shape.prefixes.iter().map(|prefix| Sought::Token { prefix, shape }));
        }
        // A DFA would search faster, but a command that finds no node running builds this for one search.
        let beginnings = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(sought.iter().map(Sought::beginning))
            .expect("the beginnings are short");
        Self { beginnings, sought }
    }

    /// `text` with each secret named in brackets, as in `[secret STRIPE_KEY]` or `[GitHub token]`.
    pub fn apply<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let finds = self.find(text);
        if finds.is_empty() {
            return text.into();
        }
        let (mut masked, mut copied) = (String::new(), 0);
        for Find { span, label, .. } in merge(finds) {
            masked.extend([&text[copied..span.start], "[", label, "]"]);
            copied = span.end;
        }
        masked.push_str(&text[copied..]);
        masked.into()
    }

    pub fn apply_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.apply(text) {
            *text = masked;
        }
    }

    fn find(&self, text: &str) -> Vec<Find<'_>> {
        let mut finds = Vec::new();
        // A token is measured once, however many prefixes it happens to hold.
        let mut last_token = 0..0;
        for hit in self.beginnings.find_overlapping_iter(text) {
            match &self.sought[hit.pattern()] {
                Sought::Stored { spelling, label } if text[hit.start()..].starts_with(spelling) => {
                    let span = hit.start()..hit.start() + spelling.len();
                    finds.push(Find { span, label, is_stored: true });
                }
                Sought::Token { shape, .. }
                    if hit.start() <= last_token.start || hit.end() > last_token.end =>
                {
                    if let Some(span) = shape.measure(text, hit.range()) {
                        last_token = span.clone();
                        finds.push(Find { span, label: shape.label, is_stored: false });
                    }
                }
                _ => {}
            }
        }
        finds
    }
}

enum Sought {
    Stored { spelling: String, label: String },
    Token { prefix: &'static str, shape: &'static Shape },
}

impl Sought {
    fn beginning(&self) -> &[u8] {
        match self {
            Self::Stored { spelling, .. } => &spelling.as_bytes()[..spelling.len().min(BEGINNING_BYTES)],
            Self::Token { prefix, .. } => prefix.as_bytes(),
        }
    }
}

struct Find<'m> {
    span: Range<usize>,
    label: &'m str,
    is_stored: bool,
}

/// Makes one of the finds that overlap. It is named after a stored secret if there is one, and the longest.
fn merge(mut finds: Vec<Find>) -> Vec<Find> {
    finds.sort_by_key(|find| (find.span.start, Reverse(find.span.end)));
    let mut merged = Vec::<Find>::new();
    for find in finds {
        let Some(last) = merged.last_mut().filter(|last| find.span.start < last.span.end) else {
            merged.push(find);
            continue;
        };
        if (find.is_stored, find.span.len()) >= (last.is_stored, last.span.len()) {
            (last.label, last.is_stored) = (find.label, find.is_stored);
        }
        last.span.end = last.span.end.max(find.span.end);
    }
    merged
}

/// Enough to make false hits rare, and it keeps the automaton small whatever the size of a value.
const BEGINNING_BYTES: usize = 16;
