//! The routes to phones, and the log of what was pushed along them.

mod log;
mod routes;

pub use self::{
    log::{Log, LogEntry, Received, Test},
    routes::{Add, Added, Except, Register, Remove, Ringer, RouteSummary, Routes, Unregister},
};
pub(super) use self::{
    log::{delete_of_row, show},
    routes::{forget, last_received, show_route, warnings},
};
use super::{ActionError, Caller, Context, Result};

/// The phone or browser that is calling.
fn viewer(cx: &Context<'_>) -> Result<belfry_sync_proto::DeviceId> {
    match cx.caller() {
        Caller::Viewer(device) => Ok(device),
        _ => Err(ActionError::Forbidden("only a paired phone or browser has pushes of its own".into())),
    }
}
