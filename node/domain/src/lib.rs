//! Belfry's rules, as pure functions of documents.
//!
//! A document is a set of [`Fields`]. Each domain reads facts from them, derives the rest, and describes a
//! write as an [`Edit`]. Nothing here does IO or reads a clock.

pub mod devices;
mod fields;
pub mod ids;
pub mod kinds;
pub mod linked;
pub mod masking;
pub mod notifications;
pub mod presence;
pub mod presets;
pub mod projects;
pub mod redaction;
pub mod secrets;
pub mod settings;
pub mod text;
pub mod usage;
pub mod work;

pub use fields::{Cell, Edit, Fields, Stamp};
