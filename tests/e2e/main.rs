//! The built binary, used as people and programs use it.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod alone;
mod browser;
mod budget;
mod certificates;
mod cluster;
mod crashes;
mod desktop;
mod golden;
mod hooks;
mod ids;
mod linked_files;
mod masking;
mod membership;
mod networks;
mod notifications;
mod pairing;
mod presets;
mod projects;
mod push;
mod quota;
mod secrets;
mod server;
mod settings;
mod setup;
mod sleepers;
mod stalls;
mod sync;
mod tour;
mod viewers;
mod work;

use belfry_tests::harness::World;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_belfry"))
}
