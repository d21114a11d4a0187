//! The single-use code that lets a new device and a member trust each other across a relay.
//!
//! The relay sees only the mailbox's name, which is a hash of the code. The joiner's [`Introduction`] and the
//! member's [`Welcome`] are sealed under a key that derives from it.

use std::{fmt, str::FromStr};

use rand::{CryptoRng, RngExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Blob, DeviceFrame, Digest, Key, Member, Placement, Roster, Token, digest};

/// 22 random characters of Crockford's base 32 (110 bits), and two that check them.
#[derive(Clone, PartialEq, Eq)]
pub struct Code(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodeError {
    #[error("the pairing code has {0} characters instead of {LENGTH}; copy all of it")]
    Length(usize),
    #[error("the pairing code is mistyped; compare it with the one on the other machine")]
    Mistyped,
}

/// What a joiner says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Introduction {
    pub member: Member,
    pub name: String,
    pub platform: String,
}

/// What the member answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Welcome {
    Admitted { roster_length: u32, roster_head: Digest, placement: Placement, signup: Option<Token> },
    Declined { reason: String },
}

impl Code {
    pub fn random(rng: &mut impl CryptoRng) -> Self {
        let secret: String = (0..SECRET).map(|_| symbol(rng.random())).collect();
        Self(with_check(&secret))
    }

    pub fn mailbox(&self) -> Token {
        Token(digest("belfry pairing mailbox", &[self.0.as_bytes()]).short())
    }

    pub fn knock(&self, introduction: &Introduction, rng: &mut impl CryptoRng) -> DeviceFrame {
        DeviceFrame::Knock {
            mailbox: self.mailbox(),
            device: introduction.member.id(),
            introduction: self.seal(INTRODUCTION, introduction, rng),
        }
    }

    pub fn open_introduction(&self, sealed: &[u8]) -> Option<Introduction> {
        self.open(INTRODUCTION, sealed)
    }

    pub fn seal_welcome(&self, welcome: &Welcome, rng: &mut impl CryptoRng) -> Blob {
        self.seal(WELCOME, welcome, rng)
    }

    /// `None` unless the welcome is authentic and, if it admits, `roster` is the one that it vouches for.
    pub fn open_welcome(&self, sealed: &[u8], roster: &Roster) -> Option<Welcome> {
        self.open(WELCOME, sealed).filter(|welcome| match welcome {
            Welcome::Admitted { roster_length, roster_head, .. } => {
                roster.head_at(*roster_length) == Some(*roster_head)
            }
            Welcome::Declined { .. } => true,
        })
    }

    /// The code without its dashes, as a link holds it.
    pub(crate) fn compact(&self) -> &str {
        &self.0
    }

    fn seal(&self, label: &str, message: &impl Serialize, rng: &mut impl CryptoRng) -> Blob {
        self.key().seal(label, &serde_json::to_vec(message).expect("a message is plain data"), rng)
    }

    fn open<T: DeserializeOwned>(&self, label: &str, sealed: &[u8]) -> Option<T> {
        serde_json::from_slice(&self.key().open(label, sealed)?).ok()
    }

    fn key(&self) -> Key {
        Key::from_secret(self.0.as_bytes(), "belfry pairing key")
    }
}

impl FromStr for Code {
    type Err = CodeError;

    /// Forgives letter case, dashes, spaces and the letters that look like 0 and 1.
    fn from_str(typed: &str) -> Result<Self, CodeError> {
        let symbols = typed.chars().filter(|&c| c != '-' && !c.is_whitespace());
        let code: String = symbols
            .map(|c| match c.to_ascii_uppercase() {
                'O' => '0',
                'I' | 'L' => '1',
                other => other,
            })
            .collect();
        match code.chars().count() {
            LENGTH if code.is_ascii() && code == with_check(&code[..SECRET]) => Ok(Self(code)),
            LENGTH => Err(CodeError::Mistyped),
            length => Err(CodeError::Length(length)),
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups: Vec<_> = (0..LENGTH).step_by(4).map(|start| &self.0[start..start + 4]).collect();
        f.write_str(&groups.join("-"))
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<pairing code>")
    }
}

fn with_check(secret: &str) -> String {
    let check = digest("belfry pairing check", &[secret.as_bytes()]).0;
    format!("{secret}{}{}", symbol(check[0]), symbol(check[1]))
}

fn symbol(byte: u8) -> char {
    b"0123456789ABCDEFGHJKMNPQRSTVWXYZ"[usize::from(byte % 32)].into()
}

const SECRET: usize = 22;
const LENGTH: usize = SECRET + 2;
const INTRODUCTION: &str = "belfry introduction";
const WELCOME: &str = "belfry welcome";
