//! One machine's replica, actions and link to the relay.
//!
//! The [`Engine`] is a step function that awaits only its database, so a simulator can run it from a seed.
//! [`serve`] gives it a clock, a socket and a [`link`] to the relay, and [`host`] does all other IO.

mod account;
pub mod actions;
mod alerts;
pub mod engine;
mod home;
pub mod host;
pub mod link;
mod replica;
pub mod serve;
mod store;
mod sync;
mod thresholds;
pub mod viewers;

pub use engine::Engine;
pub use home::{Home, HomeError, HomeLock};
pub use replica::Changed;
pub use store::{Name, Store, StoreError};
pub use thresholds::Thresholds;
