//! The blind relay: one ordered log for each account, mailboxes for phones, and the push queue.
//!
//! [`Server`] listens, and drives one [`session::Session`] for each connection. Sessions hold the protocol's
//! rules, keep everything in the [`Store`], and tell each other of changes through events.

mod config;
mod files;
mod listen;
mod server;
pub mod session;
mod store;

pub use config::*;
pub use server::{Server, StartError, back_up, open_store, restore, rotate_signup, signup_link};
pub use store::{AccountSummary, Entry, Store, StoreError};
