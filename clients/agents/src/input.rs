//! A hook's input as JSON that Rust can hold.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

/// Whatever in its strings is not Unicode becomes a replacement character, as it does on the agent's own screen.
pub(crate) fn parse<T: DeserializeOwned>(input: &[u8]) -> Option<T> {
    serde_json::from_str(&without_lone_surrogates(String::from_utf8_lossy(input))).ok()
}

/// JavaScript cuts strings between the halves of an emoji, and writes the half that is left as an escape.
fn without_lone_surrogates(mut json: Cow<str>) -> Cow<str> {
    let mut from = 0;
    while let Some(found) = json.get(from..).and_then(|rest| rest.find('\\')) {
        let at = from + found;
        from = match code_unit(&json, at) {
            Some(0xd800..0xdc00) if matches!(code_unit(&json, at + ESCAPE), Some(0xdc00..0xe000)) => {
                at + 2 * ESCAPE
            }
            Some(0xd800..0xe000) => {
                json.to_mut().replace_range(at..at + ESCAPE, r"\ufffd");
                at + ESCAPE
            }
            // Past the escaped character, which may be a backslash.
            _ => at + 2,
        };
    }
    json
}

fn code_unit(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok()
}

const ESCAPE: usize = r"\u0000".len();

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_not_unicode_is_replaced() {
        for (json, text) in [
            (&br#""a\ud83e""#[..], "a\u{fffd}"),
            (br#""\uDD80\ud83e\n""#, "\u{fffd}\u{fffd}\n"),
            (br#""\ud83e\ud83e\udd80\u00e9""#, "\u{fffd}🦀é"),
            (br#""\\ud83e \\\ud83e""#, "\\ud83e \\\u{fffd}"),
            (b"\"caf\xe9\"", "caf\u{fffd}"),
        ] {
            assert_eq!(parse::<String>(json).as_deref(), Some(text));
        }
        assert_eq!(parse::<String>(r#""\é\ud8"#.as_bytes()), None);
    }
}
