//! This machine's own side of its secrets: each one's keys, and its value while that is private, encrypted under
//! the storage key. A shared value is read from the document, so that a change to it follows by itself.

use belfry_domain::secrets::{self, Custody, KIND, Name, Secret, Value};
use belfry_sync_proto::{Blob, DeviceId, Key, decode, encode};
use serde::{Deserialize, Serialize};

use super::{
    circle::{self, Circle},
    sealing::{self, EditionKey},
};
use crate::actions::{ActionError, Context, Result, projects};

/// A name within a project, or within the account.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Slot {
    pub(super) name: Name,
    pub(super) project: Option<String>,
}

/// A secret that this machine has.
pub(super) struct Held {
    pub(super) slot: Slot,
    /// Its document's id.
    pub(super) id: String,
    pub(super) value: Value,
    key: Key,
    is_shared: bool,
    edition: Option<EditionKey>,
    circle: Option<Circle>,
}

impl Slot {
    pub(super) fn new(name: &str, project: Option<String>) -> Result<Self> {
        if project.as_ref().is_some_and(|project| !(1..=PROJECT_BYTES).contains(&project.len())) {
            return Err(ActionError::Invalid(format!("a project's name has 1 to {PROJECT_BYTES} bytes")));
        }
        Ok(Self { name: Name::new(name).map_err(ActionError::invalid)?, project })
    }

    pub(super) fn of(secret: Secret) -> Option<Self> {
        Self::new(&secret.name()?, secret.project()).ok()
    }

    /// Every slot in which this machine has had a secret, and has not deleted it itself.
    pub(super) async fn all(cx: &mut Context<'_>) -> Result<Vec<Self>> {
        let slot = |(key, _): &(String, Entry)| {
            let (name, project) = key.split_once('/')?;
            Self::new(name, (!project.is_empty()).then(|| project.into())).ok()
        };
        Ok(cx.locals(PREFIX).await?.iter().filter_map(slot).collect())
    }

    /// This slot and those under its project's other names, where this machine has a secret. The first counts.
    pub(super) async fn filled(&self, cx: &mut Context<'_>) -> Result<Vec<Self>> {
        let mut slots = vec![self.clone()];
        for other in projects::names(cx, self.project.as_deref()).await? {
            if Some(&other) != self.project.as_ref() {
                slots.push(Self { name: self.name.clone(), project: Some(other) });
            }
        }
        let mut filled = Vec::new();
        for slot in slots {
            match slot.open(cx).await {
                Ok(None) => {}
                Ok(Some(_)) | Err(ActionError::Conflict(_)) => filled.push(slot),
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    /// The slot that a write to this one changes. It is never one that another project reads too.
    pub(super) async fn for_writing(&self, cx: &mut Context<'_>) -> Result<Self> {
        if let Some(filled) = self.filled(cx).await?.into_iter().next()
            && let (Some(ours), Some(theirs)) = (&self.project, &filled.project)
            && projects::main_name(cx, ours).await? == projects::main_name(cx, theirs).await?
        {
            return Ok(filled);
        }
        Ok(self.clone())
    }

    pub(super) async fn open(&self, cx: &mut Context<'_>) -> Result<Option<Held>> {
        let Some(entry) = cx.local::<Entry>(&self.local_key()).await? else { return Ok(None) };
        let unreadable =
            |why: &str| ActionError::Conflict(format!("{} cannot be decrypted: {why}", self.name));
        let Contents { key, private } = self.unseal(cx, &entry.sealed).ok_or_else(|| {
            unreadable("storage.key is not the one it was stored with; restore that file, or set it again")
        })?;
        let fields = cx.fields(KIND, &entry.id).await?;
        let mut edition = None;
        let shared = match Secret(&fields).custody::<Blob>() {
            Custody::Deleted => return Ok(None),
            // The document of a deleted secret expires in the end.
            Custody::Private if private.is_none() => return Ok(None),
            Custody::Private => None,
            Custody::SharedUnderOwnKey(sealed) => sealing::open_under_own_key(&key, &sealed),
            Custody::Shared(current) => {
                let known = entry.edition.and_then(|sealed| self.unseal(cx, &sealed));
                edition = EditionKey::find(cx, Secret(&fields), &current.id, known);
                if edition.is_none() && private.is_none() {
                    return Err(unreadable(
                        "its new value is not sealed to this machine; share it again from one that has it",
                    ));
                }
                edition.as_ref().and_then(|edition| edition.open(&key, &current.sealed))
            }
        };
        let is_shared = shared.is_some();
        let value =
            shared.or(private.map(|private| private.to_vec())).and_then(|bytes| Value::new(bytes).ok());
        let value = value.ok_or_else(|| unreadable("its shared value is damaged; set it again"))?;
        Ok(Some(Held {
            slot: self.clone(),
            id: entry.id,
            value,
            key,
            is_shared,
            edition,
            circle: entry.circle,
        }))
    }

    /// The project's secret of this name, or else the account's.
    pub(super) async fn open_or_inherit(&self, cx: &mut Context<'_>) -> Result<Option<Held>> {
        match self.filled(cx).await?.first() {
            Some(slot) => slot.open(cx).await,
            None => Self { project: None, ..self.clone() }.open(cx).await,
        }
    }

    /// Like [`Self::open`], for a caller that may replace what cannot be decrypted.
    pub(super) async fn open_if_readable(&self, cx: &mut Context<'_>) -> Result<Option<Held>> {
        match self.open(cx).await {
            Err(ActionError::Conflict(_)) => Ok(None),
            other => other,
        }
    }

    /// Opens the secret for a change, with its circle up to date and all of that able to read it. A secret that
    /// is not this machine's to change for others becomes a private one.
    pub(super) async fn settle(&self, cx: &mut Context<'_>) -> Result<Option<Held>> {
        let Some(mut held) = self.open_if_readable(cx).await? else { return Ok(None) };
        let Some(circle) = held.present_circle(cx).await? else {
            self.release(cx).await?;
            return held.set_apart(cx, cx.me()).await.map(Some);
        };
        held.circle = Some(circle);
        held.distribute(cx).await?;
        held.keep(cx, cx.me()).await?;
        Ok(Some(held))
    }

    /// The id of the document that this machine has for the slot. It may have been deleted since.
    pub(super) async fn document(&self, cx: &mut Context<'_>) -> Result<Option<String>> {
        Ok(cx.local::<Entry>(&self.local_key()).await?.map(|entry| entry.id))
    }

    /// Gives the secret a new value, which follows wherever it is shared, or begins a new secret.
    pub(super) async fn set(&self, cx: &mut Context<'_>, value: Value) -> Result<Held> {
        let slot = self.for_writing(cx).await?;
        let mut held = match slot.settle(cx).await? {
            Some(held) if held.value.expose() == value.expose() => return Ok(held),
            Some(held) => Held { value, ..held },
            None => {
                slot.release(cx).await?;
                Held::new(cx, slot, value, cx.me())
            }
        };
        let described = secrets::describe(&self.name, held.slot.project.as_deref(), cx.now());
        cx.edit(KIND, &held.id, described).await?;
        if held.is_shared {
            held.edition = Some(EditionKey::publish(cx, &held.id, &held.key, &held.value).await?);
            held.distribute(cx).await?;
        }
        held.keep(cx, cx.me()).await?;
        Ok(held)
    }

    /// Takes a secret that has been shared with this machine, in place of any that the slot had.
    pub(super) async fn adopt(&self, cx: &mut Context<'_>, id: &str, grant: &Blob) -> Result<()> {
        let key = sealing::open_grant(cx, id, grant).ok_or_else(|| {
            ActionError::Conflict(format!(
                "{} was not sealed to this machine's key; share it again",
                self.name
            ))
        })?;
        self.release(cx).await?;
        let circle = Circle::learn(cx, id, &key, None).await?;
        let sealed = self.seal(cx, &Contents { key, private: None });
        cx.set_local(&self.local_key(), &Entry { id: id.into(), sealed, edition: None, circle });
        cx.edit(KIND, id, secrets::hold(cx.me(), true)).await?;
        self.settle(cx).await.map(drop)
    }

    pub(super) async fn delete(&self, cx: &mut Context<'_>) -> Result<()> {
        self.settle(cx).await?;
        let Some(id) = self.document(cx).await? else { return Ok(()) };
        let fields = cx.fields(KIND, &id).await?;
        let (secret, me) = (Secret(&fields), cx.me());
        let was_let_in = secret.readers().contains(&&*me.to_string()) || secret.grant::<Blob>(me).is_some();
        if was_let_in && secret.custody::<Blob>() != Custody::Private {
            cx.edit(KIND, &id, secret.delete_everywhere(me, &circle::removed(cx))).await?;
        }
        self.release(cx).await
    }

    /// Empties the slot on this machine alone.
    pub(super) async fn release(&self, cx: &mut Context<'_>) -> Result<()> {
        let Some(id) = self.document(cx).await? else { return Ok(()) };
        cx.remove_local(&self.local_key());
        cx.edit(KIND, &id, secrets::hold(cx.me(), false)).await.map(drop)
    }

    fn seal(&self, cx: &mut Context<'_>, contents: &impl Serialize) -> Blob {
        cx.storage_key().clone().seal(&self.local_key(), &encode(contents), cx.rng())
    }

    fn unseal<T: serde::de::DeserializeOwned>(&self, cx: &Context<'_>, sealed: &Blob) -> Option<T> {
        decode(&cx.storage_key().open(&self.local_key(), sealed)?).ok()
    }

    /// Also the label of the entry's encryption, so that an entry cannot be moved to another name.
    fn local_key(&self) -> String {
        format!("{PREFIX}{}/{}", self.name, self.project.as_deref().unwrap_or_default())
    }
}

/// Changes start from [`Slot::settle`].
impl Held {
    /// Lets machines read it, and publishes its value if that was private.
    pub(super) async fn share(mut self, cx: &mut Context<'_>, machines: &[DeviceId]) -> Result<()> {
        let circle = self.circle.get_or_insert(Circle::of(cx.me()));
        machines.iter().for_each(|&machine| circle.admit(machine));
        if !std::mem::replace(&mut self.is_shared, true) {
            self.edition = Some(EditionKey::publish(cx, &self.id, &self.key, &self.value).await?);
        }
        self.distribute(cx).await?;
        self.keep(cx, cx.me()).await
    }

    /// In a copied home: the new identity follows what was shared, and has private secrets of its own.
    pub(super) async fn hand_over(self, cx: &mut Context<'_>, successor: DeviceId) -> Result<()> {
        if self.is_shared {
            return self.share(cx, &[successor]).await;
        }
        self.set_apart(cx, successor).await.map(drop)
    }

    /// Puts the value in a new private secret, which has nothing to do with this one.
    pub(super) async fn set_apart(self, cx: &mut Context<'_>, holder: DeviceId) -> Result<Self> {
        let updated_at = Secret(&*cx.fields(KIND, &self.id).await?).updated_at().unwrap_or(cx.now());
        let described = secrets::describe(&self.slot.name, self.slot.project.as_deref(), updated_at);
        let apart = Self::new(cx, self.slot, self.value, holder);
        cx.edit(KIND, &apart.id, described).await?;
        apart.keep(cx, holder).await?;
        Ok(apart)
    }

    fn new(cx: &mut Context<'_>, slot: Slot, value: Value, holder: DeviceId) -> Self {
        let (id, key) = (cx.new_id(KIND), Key::random(cx.rng()));
        Self { slot, id, value, key, is_shared: false, edition: None, circle: Some(Circle::of(holder)) }
    }

    /// `None` if the document is not this machine's to write to.
    async fn present_circle(&self, cx: &mut Context<'_>) -> Result<Option<Circle>> {
        if self.is_shared && cx.state.account.ending.is_some() {
            return Ok(None);
        } else if self.is_shared {
            return Circle::learn(cx, &self.id, &self.key, self.circle.as_ref()).await;
        }
        // Version 0.1 left a copied home and its original with one document for their two private secrets.
        let fields = cx.fields(KIND, &self.id).await?;
        let (secret, me) = (Secret(&fields), cx.me());
        let is_alone = secret.custody::<Blob>() == Custody::Private && secret.readers() == [me.to_string()];
        Ok(is_alone.then(|| Circle::of(me)))
    }

    /// Gives each of the circle whatever it lacks to read the present value.
    async fn distribute(&self, cx: &mut Context<'_>) -> Result<()> {
        let Some(circle) = self.circle.as_ref().filter(|_| self.is_shared) else { return Ok(()) };
        circle.vouch(cx, &self.id, &self.key).await?;
        for machine in circle.members(cx) {
            if machine.id() != cx.me() {
                sealing::grant(cx, &self.id, &self.key, &machine).await?;
            }
            if let Some(edition) = &self.edition {
                edition.give(cx, &self.id, &machine).await?;
            }
        }
        Ok(())
    }

    async fn keep(&self, cx: &mut Context<'_>, holder: DeviceId) -> Result<()> {
        let Self { slot, id, edition, circle, .. } = self;
        let private = (!self.is_shared).then(|| self.value.expose().to_vec().into());
        let contents = Contents { key: self.key.clone(), private };
        // Sealing gives other bytes each time, so an unchanged entry would be written on every start.
        let is_kept = cx.local::<Entry>(&slot.local_key()).await?.is_some_and(|kept| {
            (&kept.id, &kept.circle) == (id, circle)
                && slot.unseal(cx, &kept.sealed).as_ref() == Some(&contents)
                && kept.edition.and_then(|sealed| slot.unseal(cx, &sealed)) == *edition
        });
        if !is_kept {
            let sealed = slot.seal(cx, &contents);
            let edition = edition.as_ref().map(|edition| slot.seal(cx, edition));
            cx.set_local(
                &slot.local_key(),
                &Entry { id: id.clone(), sealed, edition, circle: circle.clone() },
            );
        }
        cx.edit(KIND, id, secrets::hold(holder, true)).await.map(drop)
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    id: String,
    /// The [`Contents`].
    sealed: Blob,
    /// The last [`EditionKey`] that was opened.
    edition: Option<Blob>,
    circle: Option<Circle>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Contents {
    /// The secret's own key, which it has for life.
    key: Key,
    private: Option<Blob>,
}

const PREFIX: &str = "secrets/";
/// Far longer than any remote's address.
const PROJECT_BYTES: usize = 1024;
