//! Who this machine is, which account it is in, and where that account lives.

use std::collections::{BTreeMap, BTreeSet};

use belfry_sync_proto::{
    DeviceId, Identity, Key, Keyring, Member, Placement, RelayAddress, Role, Roster, Token,
};
use jiff::{SignedDuration, Timestamp};
use rand::CryptoRng;
use serde::{Deserialize, Serialize};

use crate::engine::Birthplace;

/// Stored as one local value. Every machine has an account from its first command on, alone and on no relay.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Account {
    pub(crate) identity: Identity,
    pub(crate) birthplace: Birthplace,
    /// The identity that a copied home takes once the roster has it.
    pub(crate) successor: Option<Identity>,
    /// As the relay last confirmed it.
    pub(crate) roster: Roster,
    /// Every device known to be removed, on any branch of the roster.
    pub(crate) barred: BTreeSet<DeviceId>,
    /// When this machine first heard of each removal, in Unix milliseconds on the relay's clock.
    #[serde(default)]
    pub(crate) barred_at: BTreeMap<DeviceId, i64>,
    /// Removals that this machine owes the relay, or has yet to tell the person of.
    #[serde(default)]
    pub(crate) removals: BTreeMap<DeviceId, Removal>,
    /// The mailbox of the code that this machine joined with.
    #[serde(default)]
    pub(crate) invitation: Option<Token>,
    /// It has been admitted, and has yet to fetch the account's data and hand over its own.
    #[serde(default)]
    pub(crate) joining: bool,
    /// Members from a branch that a restored relay has lost, to be added again.
    pub(crate) lost: Vec<Member>,
    pub(crate) placement: Option<Placement>,
    pub(crate) signup: Option<Token>,
    /// Whether `belfry up` runs a relay here. It goes on after a move, to tell the other devices.
    pub(crate) hosting: bool,
    /// A former relay that has not been told of the move, and when to stop trying.
    pub(crate) farewell: Option<(RelayAddress, Timestamp)>,
    /// The identity that the former relay knows, if this is a copy that has since taken its own.
    #[serde(default)]
    pub(crate) farewell_as: Option<Identity>,
    pub(crate) ending: Option<Ending>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Removal {
    /// The device was added, and never connected.
    pub(crate) never_arrived: bool,
    /// What it left waiting, in words for a person.
    pub(crate) dropped: BTreeSet<String>,
    /// How long a restored relay had let it back in.
    pub(crate) back_in_for: Option<SignedDuration>,
}

/// Why this machine no longer syncs. It keeps its data, and works on alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ending {
    #[error("this machine was removed from the account. {WAY_OUT}")]
    Removed,
    #[error(
        "the relay's list of devices was changed by a device that had been removed, so this machine has \
         stopped syncing. {WAY_OUT}"
    )]
    Usurped,
}

impl Account {
    pub(crate) fn create(birthplace: Birthplace, rng: &mut impl CryptoRng) -> Self {
        let identity = Identity::from_seed(Key::random(rng));
        let mut roster = Roster::create(&identity, Token::random(rng));
        roster.append(&identity, Keyring::rotation(&roster, rng)).expect("a founder may make the first key");
        Self::of(identity, roster, birthplace)
    }

    pub(crate) fn of(identity: Identity, roster: Roster, birthplace: Birthplace) -> Self {
        Self {
            identity,
            birthplace,
            successor: None,
            barred: roster.removed().clone(),
            roster,
            barred_at: BTreeMap::new(),
            removals: BTreeMap::new(),
            invitation: None,
            joining: false,
            lost: Vec::new(),
            placement: None,
            signup: None,
            hosting: false,
            farewell: None,
            farewell_as: None,
            ending: None,
        }
    }

    pub(crate) fn me(&self) -> DeviceId {
        self.identity.id()
    }

    /// Whether the device is out, or on its way out, so that nothing it asks for may be done.
    pub(crate) fn shuns(&self, device: DeviceId) -> bool {
        self.barred.contains(&device) || self.removals.contains_key(&device)
    }

    /// The same, unless it has left of its own accord, or is this machine, which works on alone.
    pub(crate) fn distrusts(&self, device: DeviceId) -> bool {
        let remover = self.roster.seat(device).and_then(|seat| seat.removed).map(|(_, remover)| remover);
        self.shuns(device) && remover != Some(device) && device != self.me()
    }

    /// Whether the device is off the roster, and the person has been told.
    pub(crate) fn is_rid_of(&self, device: DeviceId) -> bool {
        self.roster.removed().contains(&device) && !self.removals.contains_key(&device)
    }

    pub(crate) fn end_farewell(&mut self) {
        (self.farewell, self.farewell_as) = (None, None);
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.roster.members().count() == 1 && self.successor.is_none()
    }

    pub(crate) fn is_last_machine(&self) -> bool {
        self.roster.members().all(|seat| seat.id == self.me() || seat.member.role != Role::Machine)
    }

    /// The machine that runs the account's relay, which must stay while the account lives there.
    pub(crate) fn host(&self) -> Option<DeviceId> {
        self.placement.as_ref()?.host
    }
}

const WAY_OUT: &str = "Its data is kept: run `belfry join LINK` to join again, or `belfry account leave` to \
                       start a new account from it";
