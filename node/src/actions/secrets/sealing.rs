//! Sealing a shared secret's value and keys, and opening them.
//!
//! A value is sealed twice. The edition's key keeps it from former holders. The secret's own key shows that a
//! holder wrote it, since anyone can seal a key to a machine.

use std::collections::BTreeSet;

use belfry_domain::secrets::{self, Edition, KIND, Secret, Value};
use belfry_sync_proto::{Blob, DeviceId, Key, Member, Token, decode, encode};
use serde::{Deserialize, Serialize};

use super::circle;
use crate::actions::{Context, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct EditionKey {
    edition: String,
    key: Key,
}

impl EditionKey {
    /// Makes `value` the next edition of the secret `id`. Nobody can read it until they are given the key.
    pub(super) async fn publish(cx: &mut Context<'_>, id: &str, own: &Key, value: &Value) -> Result<Self> {
        let (edition, key) = (Token::random(cx.rng()).to_string(), Key::random(cx.rng()));
        let inner = key.seal(VALUE_LABEL, value.expose(), cx.rng());
        let sealed = own.seal(&edition_label(&edition), &inner, cx.rng());
        let fields = cx.fields(KIND, id).await?;
        let next = Edition { id: edition.clone(), sealed };
        cx.edit(KIND, id, Secret(&fields).publish(cx.me(), next, &circle::removed(cx))).await?;
        Ok(Self { edition, key })
    }

    /// The key of `edition`: the one that is `known`, which spares a key exchange, or the one sealed to this machine.
    pub(super) fn find(cx: &Context<'_>, secret: Secret, edition: &str, known: Option<Self>) -> Option<Self> {
        known.filter(|known| known.edition == edition).or_else(|| {
            let sealed: Blob = secret.key(cx.me(), edition)?;
            let key = decode(&cx.identity().open(&edition_label(edition), &sealed)?).ok()?;
            Some(Self { edition: edition.into(), key })
        })
    }

    pub(super) fn open(&self, own: &Key, sealed: &Blob) -> Option<Vec<u8>> {
        self.key.open(VALUE_LABEL, &own.open(&edition_label(&self.edition), sealed)?)
    }

    pub(super) async fn give(&self, cx: &mut Context<'_>, id: &str, machine: &Member) -> Result<()> {
        if Secret(&*cx.fields(KIND, id).await?).key::<Blob>(machine.id(), &self.edition).is_none() {
            let sealed = seal_key(cx, machine, &edition_label(&self.edition), &self.key).await?;
            cx.edit(KIND, id, secrets::give_key(machine.id(), &self.edition, sealed)).await?;
        }
        Ok(())
    }
}

/// Seals the secret's own key to a machine, which can then pull it.
pub(super) async fn grant(cx: &mut Context<'_>, id: &str, own: &Key, machine: &Member) -> Result<()> {
    if Secret(&*cx.fields(KIND, id).await?).grant::<Blob>(machine.id()).is_none() {
        let sealed = seal_key(cx, machine, &grant_label(id), own).await?;
        cx.edit(KIND, id, secrets::grant(machine.id(), sealed)).await?;
    }
    Ok(())
}

pub(super) fn open_grant(cx: &Context<'_>, id: &str, grant: &Blob) -> Option<Key> {
    decode(&cx.identity().open(&grant_label(id), grant)?).ok()
}

/// Opens a value that version 0.1 shared.
pub(super) fn open_under_own_key(own: &Key, sealed: &Blob) -> Option<Vec<u8>> {
    own.open(VALUE_LABEL, sealed)
}

/// Notes that this machine has written something that only `machine` can open.
pub(super) async fn note_recipient(cx: &mut Context<'_>, machine: DeviceId) -> Result<()> {
    let mut recipients: BTreeSet<DeviceId> = cx.local(RECIPIENTS).await?.unwrap_or_default();
    if recipients.insert(machine) {
        cx.set_local(RECIPIENTS, &recipients);
    }
    Ok(())
}

/// Whether any of those machines has been removed since the last call.
pub(super) async fn has_lost_a_recipient(cx: &mut Context<'_>) -> Result<bool> {
    let recipients: BTreeSet<DeviceId> = cx.local(RECIPIENTS).await?.unwrap_or_default();
    let remaining = &recipients - &cx.state.account.barred;
    if remaining != recipients {
        cx.set_local(RECIPIENTS, &remaining);
    }
    Ok(remaining != recipients)
}

async fn seal_key(cx: &mut Context<'_>, machine: &Member, label: &str, key: &Key) -> Result<Option<Blob>> {
    note_recipient(cx, machine.id()).await?;
    Ok(machine.seal(label, &encode(key), cx.rng()))
}

fn grant_label(id: &str) -> String {
    format!("belfry secret key {id}")
}

fn edition_label(edition: &str) -> String {
    format!("belfry secret edition {edition}")
}

const VALUE_LABEL: &str = "belfry secret value";
const RECIPIENTS: &str = "secretRecipients/machines";
