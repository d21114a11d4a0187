//! Pins which rosters a device takes from its relay. `tests/web/unit` checks the same file in JavaScript.
//!
//! After a deliberate change of the rules, run this with `UPDATE_VECTORS=1`.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

use std::collections::BTreeMap;

use belfry_sync_proto::*;
use rand::{SeedableRng, rngs::ChaCha20Rng};
use serde_json::{Value, json};

/// What the device holds: a desk has added a laptop and a phone, and removed the laptop.
const HELD: &str = "create key laptop phone remove rekey";

const CASES: &[(&str, &str, &str)] = &[
    ("the same", HELD, "taken"),
    ("a longer one", "create key laptop phone remove rekey tablet", "taken"),
    ("an older one", "create key laptop phone", "taken"),
    ("a fork by a member", "create key laptop phone deskForks", "taken"),
    ("a fork in which the removed device leaves", "create key laptop phone laptopLeaves", "taken"),
    ("a fork in which it makes a key", "create key laptop phone laptopForks", "SignedByRemovedDevice"),
    ("a fork in which it removes another", "create key laptop phone laptopRemoves", "SignedByRemovedDevice"),
    ("another account's", "otherCreate", "OtherAccount"),
    ("none", "", "Malformed"),
    ("one with a gap", "create laptop", "OutOfOrder"),
    ("one with a second founder", "create secondCreate", "OutOfOrder"),
    ("a forged record", "create key forged", "Unauthorized"),
    ("a record by a phone", "create key laptop phone byPhone", "Unauthorized"),
    ("a record by a device after its removal", "create key laptop phone remove byRemoved", "Unauthorized"),
    ("a removed device added again", "create key laptop phone remove addedAgain", "AlreadyKnown"),
    ("a device removed twice", "create key laptop phone remove removedAgain", "AlreadyKnown"),
    ("a key for the removed device", "create key laptop phone remove keyForRemoved", "WrongRecipients"),
    ("a record that is not JSON", "create notJson", "Malformed"),
    ("an unknown change", "create unknownChange", "Malformed"),
    ("a removal of no id", "create noId", "Malformed"),
    ("an unknown role", "create key unknownRole", "Malformed"),
    ("an exchange key that is not on the curve", "create key offCurve", "Malformed"),
];

#[test]
fn each_roster_is_taken_or_refused_as_the_vectors_say() {
    let records = records();
    let chain = |names: &str| Vec::from_iter(names.split_whitespace().map(|name| records.0[name].clone()));
    let held = Roster::try_from(chain(HELD)).unwrap();
    let mut cases = Vec::new();
    for &(what, offered, expected) in CASES {
        let verdict = match held.follow(&chain(offered), held.removed()) {
            Ok(roster) => {
                json!({"length": roster.length(), "members": Vec::from_iter(roster.members().map(|seat| seat.id))})
            }
            Err(FollowError::Invalid(error)) => json!(format!("{error:?}")),
            Err(FollowError::OtherAccount) => json!("OtherAccount"),
            Err(FollowError::SignedByRemovedDevice(_)) => json!("SignedByRemovedDevice"),
        };
        assert_eq!(verdict.as_str().unwrap_or("taken"), expected, "{what}");
        cases.push(
            json!({"what": what, "offered": Vec::from_iter(offered.split_whitespace()), "verdict": verdict}),
        );
    }

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/vectors/rosters.json");
    let vectors =
        json!({"records": records.0, "held": Vec::from_iter(HELD.split_whitespace()), "cases": cases});
    let produced = format!("{vectors:#}\n");
    if std::env::var_os("UPDATE_VECTORS").is_some() {
        std::fs::write(path, &produced).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), produced);
}

/// Signed records by name, whether or not a roster would take them.
#[derive(Default)]
struct Records(BTreeMap<&'static str, Signed>);

impl Records {
    fn sign(&mut self, name: &'static str, after: &str, author: &Identity, change: Value) {
        let previous = self.0.get(after).map(|record| digest(LABEL, &[&record.body]));
        let body = json!({"previous": previous, "author": author.id(), "change": change});
        self.sign_bytes(name, author, body.to_string().into_bytes());
    }

    fn sign_bytes(&mut self, name: &'static str, author: &Identity, body: Vec<u8>) {
        self.0.insert(name, Signed { signature: author.sign(&digest(LABEL, &[&body])), body: body.into() });
    }
}

/// The boxes of keys are empty, since no rule of the roster looks inside them.
fn records() -> Records {
    let rng = &mut ChaCha20Rng::seed_from_u64(1);
    let [desk, laptop, phone, tablet] = [(); 4].map(|()| Identity::from_seed(Key::random(rng)));
    let create = |founder: &Identity| json!({"type": "create", "member": founder.member(Role::Machine), "salt": Token([0; 16])});
    let add = |device: &Identity, role| json!({"type": "add", "member": device.member(role), "keys": ""});
    let remove = |device: &Identity| json!({"type": "remove", "device": device.id()});
    let rotate = |members: &[&Identity]| json!({"type": "rotate", "keys": BTreeMap::from_iter(members.iter().map(|member| (member.id(), "")))});
    let altered = |field: &str, value: String| {
        let mut change = add(&tablet, Role::Phone);
        change["member"][field] = value.into();
        change
    };

    let mut records = Records::default();
    for (name, after, author, change) in [
        ("create", "", &desk, create(&desk)),
        ("key", "create", &desk, rotate(&[&desk])),
        ("laptop", "key", &desk, add(&laptop, Role::Machine)),
        ("phone", "laptop", &desk, add(&phone, Role::Phone)),
        ("remove", "phone", &desk, remove(&laptop)),
        ("rekey", "remove", &desk, rotate(&[&desk, &phone])),
        ("tablet", "rekey", &desk, add(&tablet, Role::Browser)),
        ("deskForks", "phone", &desk, add(&tablet, Role::Browser)),
        ("laptopLeaves", "phone", &laptop, remove(&laptop)),
        ("laptopForks", "phone", &laptop, rotate(&[&desk, &laptop, &phone])),
        ("laptopRemoves", "phone", &laptop, remove(&desk)),
        ("otherCreate", "", &laptop, create(&laptop)),
        ("secondCreate", "create", &laptop, create(&laptop)),
        ("forged", "key", &desk, add(&tablet, Role::Machine)),
        ("byPhone", "phone", &phone, remove(&desk)),
        ("byRemoved", "remove", &laptop, remove(&desk)),
        ("addedAgain", "remove", &desk, add(&laptop, Role::Machine)),
        ("removedAgain", "remove", &desk, remove(&laptop)),
        ("keyForRemoved", "remove", &desk, rotate(&[&desk, &laptop, &phone])),
        ("unknownChange", "create", &desk, json!({"type": "merge"})),
        ("noId", "create", &desk, json!({"type": "remove", "device": "nobody"})),
        ("unknownRole", "key", &desk, altered("role", "watch".into())),
        ("offCurve", "key", &desk, altered("exchangeKey", format!("04{}", "01".repeat(64)))),
    ] {
        records.sign(name, after, author, change);
    }
    records.sign_bytes("notJson", &desk, b"{".to_vec());
    records.0.get_mut("forged").unwrap().signature.0[0] ^= 1;
    records
}

const LABEL: &str = "belfry roster record";
