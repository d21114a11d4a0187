//! A secret's circle: the machines that its next value is to be sealed to.
//!
//! Any machine can write to a secret's document, and a former holder still has the secret's own key, so neither
//! proves anything. Each holder keeps the circle itself, and widens it only by lists that are signed by a machine
//! that is in the circle and still in the account.

use std::collections::BTreeSet;

use belfry_domain::secrets::{self, KIND, Secret};
use belfry_sync_proto::{Blob, DeviceId, Digest, Key, Member, Role, Signature, decode, digest, encode};
use serde::{Deserialize, Serialize};

use crate::actions::{Context, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Circle(BTreeSet<DeviceId>);

impl Circle {
    pub(super) fn of(machine: DeviceId) -> Self {
        Self([machine].into())
    }

    /// The circle of the secret `id` as it is now. `None` if nobody has let this machine in.
    pub(super) async fn learn(
        cx: &mut Context<'_>,
        id: &str,
        key: &Key,
        known: Option<&Self>,
    ) -> Result<Option<Self>> {
        let fields = cx.fields(KIND, id).await?;
        let (secret, me) = (Secret(&fields), cx.me());
        let lists = signed_lists(cx, secret, id, key);
        let mut circle = match known.filter(|known| known.0.contains(&me)) {
            Some(known) => known.0.clone(),
            None => first_circle(cx, secret, &lists),
        };
        if !circle.contains(&me) {
            return Ok(None);
        }
        while let Some(wider) = lists.iter().find(|list| {
            circle.contains(&list.signer)
                && member(cx, list.signer).is_some()
                && !list.machines.is_subset(&circle)
        }) {
            circle.extend(&wider.machines);
        }
        Ok(Some(Self(circle)))
    }

    pub(super) fn admit(&mut self, machine: DeviceId) {
        self.0.insert(machine);
    }

    /// Those of it that are in the account.
    pub(super) fn members(&self, cx: &Context<'_>) -> Vec<Member> {
        self.0.iter().filter_map(|&machine| member(cx, machine)).collect()
    }

    /// Signs it for the other holders, unless this machine has done so already.
    pub(super) async fn vouch(&self, cx: &mut Context<'_>, id: &str, key: &Key) -> Result<()> {
        let message = message(id, &self.0);
        // A copied home signs as the original does, so a list is filed by its contents and replaces no other.
        let name = format!("{}/{}", cx.me(), &message.to_string()[..NAME_DIGITS]);
        if Secret(&*cx.fields(KIND, id).await?).has_list(&name) {
            return Ok(());
        }
        let list =
            List { signer: cx.me(), machines: self.0.clone(), signature: cx.identity().sign(&message) };
        let sealed = key.seal(LABEL, &encode(&list), cx.rng());
        cx.edit(KIND, id, secrets::add_list(&name, sealed)).await.map(drop)
    }
}

/// Every machine that this one knows to have been removed, even if a restored relay does not.
pub(super) fn removed(cx: &Context<'_>) -> Vec<String> {
    let is_viewer = |device| cx.roster().seat(device).is_some_and(|seat| seat.member.role != Role::Machine);
    cx.state.account.barred.iter().filter(|&&device| !is_viewer(device)).map(DeviceId::to_string).collect()
}

#[derive(Serialize, Deserialize)]
struct List {
    signer: DeviceId,
    machines: BTreeSet<DeviceId>,
    signature: Signature,
}

fn signed_lists(cx: &Context<'_>, secret: Secret, id: &str, key: &Key) -> Vec<List> {
    let opened = secret.lists::<Blob>().filter_map(|sealed| decode(&key.open(LABEL, &sealed)?).ok());
    let is_signed = |list: &List| {
        let seat = cx.roster().seat(list.signer);
        seat.is_some_and(|seat| seat.member.signed(&message(id, &list.machines), &list.signature))
    };
    opened.filter(is_signed).collect()
}

/// What a machine starts from: the lists that invite it, or else what version 0.1 recorded.
fn first_circle(cx: &Context<'_>, secret: Secret, lists: &[List]) -> BTreeSet<DeviceId> {
    let invitations = lists.iter().filter(|list| list.machines.contains(&cx.me()));
    let invited: BTreeSet<_> = invitations.flat_map(|list| list.machines.iter().copied()).collect();
    if !invited.is_empty() || (!lists.is_empty() && secret.grant::<Blob>(cx.me()).is_none()) {
        return invited;
    }
    let has_seat = |machine: &str| machine.parse().is_ok_and(|machine| cx.roster().seat(machine).is_some());
    secret.chosen(has_seat).iter().filter_map(|machine| machine.parse().ok()).collect()
}

fn member(cx: &Context<'_>, machine: DeviceId) -> Option<Member> {
    let member = cx.roster().member(machine).filter(|member| member.role == Role::Machine);
    member.filter(|_| !cx.state.account.barred.contains(&machine)).copied()
}

fn message(id: &str, machines: &BTreeSet<DeviceId>) -> Digest {
    digest(LABEL, &[id.as_bytes(), &encode(machines)])
}

const LABEL: &str = "belfry secret circle";
const NAME_DIGITS: usize = 16;
