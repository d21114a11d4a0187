//! What Belfry's devices and relay say to each other. `docs/protocol.md` describes the conversation.
//!
//! Nothing here does IO, reads a clock or asks the OS for randomness.

mod binary;
mod crypto;
mod frame;
mod identity;
mod keyring;
pub mod limits;
mod link;
mod pairing;
mod placement;
pub mod push;
mod roster;
mod sealed;

pub use binary::*;
pub use crypto::{Key, digest};
pub use frame::*;
pub use identity::{Identity, Member, Role};
pub use keyring::Keyring;
pub use link::{Link, LinkError, RelayAddress};
pub use pairing::{Code, CodeError, Introduction, Welcome};
pub use placement::Placement;
pub use roster::{FollowError, Roster, RosterChange, RosterError, Seat, Signed};
pub use sealed::{OpenError, Opened, Purpose, Sealed};
