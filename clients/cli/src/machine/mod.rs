//! What Belfry keeps on this computer beside its data: the service, and the log.

mod console;
pub(crate) mod log_file;
pub(crate) mod logging;
pub(crate) mod service;
