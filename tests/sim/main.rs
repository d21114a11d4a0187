//! The simulator's seeds, and stories scripted on it.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod deletions;
mod membership;
mod quota;
mod seeds;
mod stories;
