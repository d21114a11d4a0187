//! The syntax of one of git's configuration files.

use std::{iter::Peekable, str::Chars};

/// One `key = value`. The section and the key are in lower case.
#[derive(Debug, PartialEq)]
pub(super) struct Variable {
    pub(super) section: String,
    pub(super) subsection: String,
    pub(super) key: String,
    pub(super) value: String,
}

impl Variable {
    /// From a whole name, such as `remote.origin.url`.
    pub(super) fn named(name: &str, value: String) -> Option<Self> {
        let (header, key) = name.rsplit_once('.')?;
        let (section, subsection) = header.split_once('.').unwrap_or((header, ""));
        let (section, key) = (section.to_ascii_lowercase(), key.to_ascii_lowercase());
        Some(Self { section, subsection: subsection.into(), key, value })
    }

    pub(super) fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.key == key
    }
}

/// Git refuses a file with a faulty line. This passes over the line, so that a slip moves no project.
pub(super) fn parse(text: &str) -> Vec<Variable> {
    let text = text.replace("\r\n", "\n");
    let mut input = text.chars().peekable();
    let (mut header, mut variables) = (String::new(), Vec::new());
    while let Some(next) = input.next() {
        if next == '[' {
            header = read_header(&mut input).unwrap_or_default();
        } else if next.is_ascii_alphabetic() {
            let key = take(&mut input, |c| c.is_ascii_alphanumeric() || c == '-');
            take(&mut input, is_blank);
            let value = input.next_if_eq(&'=').map_or_else(|| "true".into(), |_| read_value(&mut input));
            variables.extend(Variable::named(&format!("{header}.{next}{key}"), value));
        } else if !next.is_ascii_whitespace() {
            take(&mut input, |c| c != '\n');
        }
    }
    variables
}

type Input<'a> = Peekable<Chars<'a>>;

/// `section.subsection`, from what follows the opening bracket.
fn read_header(input: &mut Input) -> Option<String> {
    let mut header = take(input, |c| c.is_ascii_alphanumeric() || c == '-' || c == '.').to_ascii_lowercase();
    take(input, is_blank);
    if input.next_if_eq(&'"').is_some() {
        header.push('.');
        loop {
            match input.next_if(|&c| c != '\n')? {
                '"' => break,
                '\\' => header.push(input.next()?),
                other => header.push(other),
            }
        }
    }
    input.next_if_eq(&']').map(|_| header)
}

fn read_value(input: &mut Input) -> String {
    let (mut value, mut is_quoted) = (String::new(), false);
    // The value's length without the blanks at its end.
    let mut length = 0;
    while let Some(next) = input.next_if(|&c| c != '\n') {
        match next {
            '#' | ';' if !is_quoted => {
                take(input, |c| c != '\n');
                break;
            }
            blank if is_blank(blank) && !is_quoted => {
                if !value.is_empty() {
                    value.push(blank);
                }
                continue;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => match input.next() {
                Some('\n') | None => {}
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                Some('b') => value.push('\u{8}'),
                Some(other) => value.push(other),
            },
            other => value.push(other),
        }
        length = value.len();
    }
    value.truncate(length);
    value
}

fn take(input: &mut Input, wanted: fn(char) -> bool) -> String {
    std::iter::from_fn(|| input.next_if(|&c| wanted(c))).collect()
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r')
}
