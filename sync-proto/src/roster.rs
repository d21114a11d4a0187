//! Who belongs to an account: a signed hash chain that every device and the relay verify alike.
//!
//! The chain also carries the account's keys, sealed to each member, so a device needs nothing but the
//! roster and its own [`Identity`] to rebuild its [`Keyring`](crate::Keyring).

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{AccountId, Blob, DeviceId, Digest, Identity, Member, Role, Signature, Token, digest, limits};

/// JSON and a signature over exactly those bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    pub body: Blob,
    pub signature: Signature,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum RosterChange {
    /// The first record, signed by the member that it names.
    Create { member: Member, salt: Token },
    /// `keys` holds every key so far that the member's role allows.
    Add { member: Member, keys: Blob },
    /// Ends a membership, or bars a device that a restored relay has not heard of.
    Remove { device: DeviceId },
    /// A fresh key for each member. Nothing may be sealed between a removal and this.
    Rotate { keys: BTreeMap<DeviceId, Blob> },
}

/// One device's time in the account. Its index among the seats is its name in a [`Sealed`](crate::Sealed).
#[derive(Clone, Debug)]
pub struct Seat {
    pub id: DeviceId,
    pub member: Member,
    /// The roster's length once the device was added.
    pub since: u32,
    /// The roster's length once it was removed, and who removed it.
    pub removed: Option<(u32, DeviceId)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RosterError {
    #[error("a roster record is malformed")]
    Malformed,
    #[error("a roster record does not follow the one before it")]
    OutOfOrder,
    #[error("a roster record is not signed by a machine of the account")]
    Unauthorized,
    #[error("the device is, or once was, in the account")]
    AlreadyKnown,
    #[error("a key rotation does not name exactly the account's devices")]
    WrongRecipients,
    #[error("the account has reached its limit of {} devices; remove one first", limits::DEVICES)]
    TooManyDevices,
    #[error("the account's history of devices is full; start a new account from one of its machines")]
    TooLong,
}

/// Why a device does not take the roster that its relay has sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FollowError {
    #[error(transparent)]
    Invalid(#[from] RosterError),
    #[error("the roster is another account's")]
    OtherAccount,
    #[error("the roster was changed by a device that had been removed")]
    SignedByRemovedDevice(DeviceId),
}

/// A verified chain of at least one record.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Vec<Signed>", into = "Vec<Signed>")]
pub struct Roster {
    records: Vec<Signed>,
    links: Vec<ChainLink>,
    seats: Vec<Seat>,
    removed: BTreeSet<DeviceId>,
    needs_rotation: bool,
}

impl Roster {
    /// A new account, which needs its first key rotation.
    pub fn create(founder: &Identity, salt: Token) -> Self {
        let mut roster = Self::empty();
        let change = RosterChange::Create { member: founder.member(Role::Machine), salt };
        roster.append(founder, change).expect("a founder may create an account");
        roster
    }

    /// Signs a change and adds it.
    pub fn append(&mut self, author: &Identity, change: RosterChange) -> Result<(), RosterError> {
        let previous = self.links.last().map(|link| link.hash);
        let body = serde_json::to_vec(&Body { previous, author: author.id(), change });
        let body = body.expect("a record is plain data");
        self.push(Signed { signature: author.sign(&digest(LABEL, &[&body])), body: body.into() })
    }

    /// Verifies a record and adds it. On an error the roster is unchanged.
    pub fn push(&mut self, record: Signed) -> Result<(), RosterError> {
        let body: Body = serde_json::from_slice(&record.body).map_err(|_| RosterError::Malformed)?;
        let hash = digest(LABEL, &[&record.body]);
        if body.previous != self.links.last().map(|link| link.hash) {
            return Err(RosterError::OutOfOrder);
        }
        let author = match &body.change {
            RosterChange::Create { member, .. } if self.links.is_empty() => Some(member),
            RosterChange::Create { .. } => return Err(RosterError::OutOfOrder),
            _ => self.member(body.author),
        };
        let authorized = author.is_some_and(|author| {
            author.role == Role::Machine
                && author.id() == body.author
                && author.signed(&hash, &record.signature)
        });
        if !authorized {
            return Err(RosterError::Unauthorized);
        }
        self.apply(&body, record.body.len())?;
        self.records.push(record);
        self.links.push(ChainLink { hash, author: body.author, change: body.change });
        Ok(())
    }

    /// Verifies `records` as a whole roster, skipping the work if they begin with this one.
    pub fn successor(&self, records: &[Signed]) -> Result<Self, RosterError> {
        let Some(news) = records.strip_prefix(&self.records[..]) else {
            return records.to_vec().try_into();
        };
        let mut roster = self.clone();
        news.iter().try_for_each(|record| roster.push(record.clone()))?;
        Ok(roster)
    }

    /// The relay's roster, for a device that holds this one and knows the `barred` to be removed. It may have
    /// gone back or forked, as after a restore, but there a barred device may have signed only its own leaving.
    pub fn follow(&self, records: &[Signed], barred: &BTreeSet<DeviceId>) -> Result<Self, FollowError> {
        let theirs = self.successor(records)?;
        if theirs.account() != self.account() {
            return Err(FollowError::OtherAccount);
        }
        for (author, change) in theirs.changes().skip(self.common_length(&theirs) as usize) {
            if barred.contains(&author) && *change != (RosterChange::Remove { device: author }) {
                return Err(FollowError::SignedByRemovedDevice(author));
            }
        }
        Ok(theirs)
    }

    pub fn account(&self) -> AccountId {
        AccountId(self.links[0].hash.short())
    }

    pub fn records(&self) -> &[Signed] {
        &self.records
    }

    pub fn length(&self) -> u32 {
        self.records.len() as u32
    }

    /// The head as it was when the roster had `length` records.
    pub fn head_at(&self, length: u32) -> Option<Digest> {
        Some(self.links.get(length.checked_sub(1)? as usize)?.hash)
    }

    /// How many records the two rosters share before they part.
    pub fn common_length(&self, other: &Self) -> u32 {
        self.links.iter().zip(&other.links).take_while(|(ours, theirs)| ours.hash == theirs.hash).count()
            as u32
    }

    /// Each record's author and change, oldest first.
    pub fn changes(&self) -> impl Iterator<Item = (DeviceId, &RosterChange)> {
        self.links.iter().map(|link| (link.author, &link.change))
    }

    /// Every device that was ever added, oldest first.
    pub fn seats(&self) -> &[Seat] {
        &self.seats
    }

    pub fn seat(&self, device: DeviceId) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.id == device)
    }

    /// The devices in the account now.
    pub fn members(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| seat.removed.is_none())
    }

    pub fn member(&self, device: DeviceId) -> Option<&Member> {
        self.members().find(|seat| seat.id == device).map(|seat| &seat.member)
    }

    /// The devices that can never be added again.
    pub fn removed(&self) -> &BTreeSet<DeviceId> {
        &self.removed
    }

    /// Whether there is no key yet, or a device that has left holds the newest.
    pub fn needs_rotation(&self) -> bool {
        self.needs_rotation
    }

    fn empty() -> Self {
        Self { records: vec![], links: vec![], seats: vec![], removed: BTreeSet::new(), needs_rotation: true }
    }

    fn apply(&mut self, body: &Body, size: usize) -> Result<(), RosterError> {
        let length = self.length() + 1;
        let size = size + self.records.iter().map(|record| record.body.len()).sum::<usize>();
        if size > limits::ROSTER_BYTES {
            return Err(RosterError::TooLong);
        }
        match &body.change {
            RosterChange::Create { member, .. } | RosterChange::Add { member, .. } => {
                let id = member.id();
                if !member.has_valid_keys() {
                    return Err(RosterError::Malformed);
                } else if self.removed.contains(&id) || self.seat(id).is_some() {
                    return Err(RosterError::AlreadyKnown);
                } else if self.members().count() >= limits::DEVICES {
                    return Err(RosterError::TooManyDevices);
                } else if size > limits::ROSTER_BYTES_FOR_ADDING {
                    return Err(RosterError::TooLong);
                }
                self.seats.push(Seat { id, member: *member, since: length, removed: None });
            }
            RosterChange::Remove { device } => {
                if !self.removed.insert(*device) {
                    return Err(RosterError::AlreadyKnown);
                }
                if let Some(seat) = self.seats.iter_mut().find(|seat| seat.id == *device) {
                    seat.removed = Some((length, body.author));
                }
                // Even a device with no seat here may hold the key, from a branch that the relay lost.
                self.needs_rotation = true;
            }
            RosterChange::Rotate { keys } => {
                let members: BTreeSet<_> = self.members().map(|seat| &seat.id).collect();
                if !keys.keys().eq(members) {
                    return Err(RosterError::WrongRecipients);
                }
                self.needs_rotation = false;
            }
        }
        Ok(())
    }
}

impl TryFrom<Vec<Signed>> for Roster {
    type Error = RosterError;

    fn try_from(records: Vec<Signed>) -> Result<Self, RosterError> {
        if records.is_empty() {
            return Err(RosterError::Malformed);
        }
        let mut roster = Self::empty();
        records.into_iter().try_for_each(|record| roster.push(record))?;
        Ok(roster)
    }
}

impl From<Roster> for Vec<Signed> {
    fn from(roster: Roster) -> Self {
        roster.records
    }
}

#[derive(Serialize, Deserialize)]
struct Body {
    previous: Option<Digest>,
    author: DeviceId,
    change: RosterChange,
}

#[derive(Clone, Debug)]
struct ChainLink {
    hash: Digest,
    author: DeviceId,
    change: RosterChange,
}

const LABEL: &str = "belfry roster record";
