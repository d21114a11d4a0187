//! The real engine and the real relay session, run from a seed with no sockets, threads of ours or clocks.
//!
//! A [`Cluster`] holds machines, phones, relays and the frames in flight between them, and moves only when
//! told to, so a test can script a story on it. [`run`] scripts one at random: people `work` while `faults` strike,
//! then the faults stop (`healing`), and the `model` checks that every promise was kept. One seed gives one trace.

mod calls;
mod checks;
mod cluster;
mod disk;
mod faults;
mod healing;
mod log;
mod machine;
mod model;
mod network;
mod observed;
mod phone;
mod provider;
mod relay;
mod scenario;
mod work;

pub use self::{cluster::Cluster, machine::Machine, network::Device, phone::Phone, scenario::run};

/// Runs a story to its end.
pub fn block_on<T>(story: impl Future<Output = T>) -> T {
    log::collect_errors();
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(story)
}
