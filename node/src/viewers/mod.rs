//! What a machine does for phones and browsers: it publishes views, and carries out their commands.

mod commands;
mod views;

pub use self::views::{VIEWS, View};
pub(crate) use self::{
    commands::{LEDGER, execute, unperformed},
    views::Views,
};
use crate::actions::{ACTIONS, Access, Listing};

/// The actions that the web app may call in one place or another. On this machine it may also pair, but
/// never read a secret or start anything, so a fault in a browser stays small.
pub fn web_actions() -> impl Iterator<Item = &'static Listing> {
    ACTIONS.iter().filter(|action| {
        matches!(action.access, Access::Everyone | Access::People | Access::Viewers)
            || ["pairing.invite", "ui.qr"].contains(&action.name)
    })
}
