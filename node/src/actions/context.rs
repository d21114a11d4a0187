//! All that an action can see and do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use belfry_domain::{Edit, Fields, Stamp};
use belfry_sync_proto::{DeviceId, Identity, Key, Roster, Token};
use jiff::Timestamp;
use rand::rngs::StdRng;
use serde::{Serialize, de::DeserializeOwned};

use super::{ActionError, Caller, Query, Result};
use crate::{
    Name, StoreError,
    engine::State,
    replica::{limits, local_json, parse_local},
    sync::Errand,
};

/// An action's writes are held here, and take effect together only if it succeeds. Its own `get` and `local`
/// see them; its `list`, `count` and `locals` do not.
pub struct Context<'a> {
    pub(super) state: &'a mut State,
    caller: Caller,
    documents: BTreeMap<Name, (Arc<Fields>, Vec<Stamp>)>,
    locals: BTreeMap<String, Option<Arc<str>>>,
    alerts: Vec<String>,
    errand: Option<(Errand, Duration)>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(state: &'a mut State, caller: Caller) -> Self {
        Self {
            state,
            caller,
            documents: BTreeMap::new(),
            locals: BTreeMap::new(),
            alerts: Vec::new(),
            errand: None,
        }
    }

    pub fn caller(&self) -> Caller {
        self.caller
    }

    pub fn now(&self) -> Timestamp {
        self.state.now
    }

    /// For a phone's command it is seeded by the command, so that a repeat makes the same ids.
    pub fn rng(&mut self) -> &mut StdRng {
        &mut self.state.rng
    }

    /// This machine.
    pub fn me(&self) -> DeviceId {
        self.state.account.me()
    }

    /// Names this stretch of the node's running. No other machine, run, copy or restored backup has the same.
    pub fn writer(&self) -> u64 {
        self.state.replica.writer()
    }

    pub(crate) fn thresholds(&self) -> &crate::Thresholds {
        &self.state.machine.thresholds
    }

    pub fn identity(&self) -> &Identity {
        &self.state.account.identity
    }

    /// For what is kept encrypted on this machine. Unlike the identity, it never changes.
    pub fn storage_key(&self) -> &Key {
        &self.state.machine.storage_key
    }

    pub fn roster(&self) -> &Roster {
        &self.state.account.roster
    }

    /// `None` while this machine is cut off from the relay, and so cannot tell.
    pub fn is_online(&self, device: DeviceId) -> Option<bool> {
        if device == self.me() {
            return Some(true);
        }
        self.state.network.transport?;
        Some(self.state.network.presence.get(&device).is_some_and(|presence| presence.online))
    }

    /// A random id for a new document, which costs no read to create.
    pub fn new_id(&mut self, kind: &str) -> String {
        let mut id = Token::random(self.rng()).to_string();
        id.truncate(NEW_ID_DIGITS);
        if !matches!(self.caller, Caller::Viewer(_)) {
            self.state.replica.assume_new(&Name::new(kind, &id));
        }
        id
    }

    pub async fn get(&mut self, kind: &str, id: &str) -> Result<Option<Arc<Fields>>> {
        Ok(Some(self.fields(kind, id).await?).filter(|fields| !fields.is_empty()))
    }

    /// Like [`Self::get`], with empty fields for a document that does not exist.
    pub async fn fields(&mut self, kind: &str, id: &str) -> Result<Arc<Fields>> {
        let name = Name::new(kind, id);
        match self.documents.get(&name) {
            Some((fields, _)) => Ok(fields.clone()),
            None => Ok(self.state.replica.get(&name).await?),
        }
    }

    /// Always asks the database, so keep it off paths that run thousands of times a second.
    pub async fn list(&mut self, query: Query<'_>) -> Result<Vec<(String, Arc<Fields>)>> {
        Ok(self.state.replica.list(query).await?)
    }

    /// Reads many documents at once, which spares a read for each that is then used.
    pub async fn load(&mut self, kind: &str, ids: impl IntoIterator<Item = &String>) -> Result<()> {
        let names: Vec<_> = ids.into_iter().map(|id| Name::new(kind, id)).collect();
        Ok(self.state.replica.load(&names).await?)
    }

    pub async fn count(&mut self, query: Query<'_>) -> Result<u64> {
        Ok(self.state.replica.count(query).await?)
    }

    /// Makes an edit, creating the document if need be, and returns its new fields.
    pub async fn edit(&mut self, kind: &str, id: &str, edit: Edit) -> Result<Arc<Fields>> {
        if id.len() > limits::ID_BYTES {
            return Err(ActionError::Invalid(format!("an id may have at most {} bytes", limits::ID_BYTES)));
        }
        let (name, before) = (Name::new(kind, id), self.fields(kind, id).await?);
        let floor =
            self.documents.get(&name).and_then(|(_, stamps)| stamps.last()).map_or(0, |stamp| stamp.micros);
        let stamp = self.state.replica.stamp(&name, floor).await?;
        let mut fields = Fields::clone(&before);
        if !fields.apply(edit, stamp) {
            return Ok(before);
        }
        let size = limits::size(&fields);
        // One that merges have taken over the limit may still shrink.
        if (size > limits::DOCUMENT_BYTES || fields.cells().len() > limits::KEYS)
            && size > limits::size(&before)
        {
            let (mib, keys) = (limits::DOCUMENT_BYTES >> 20, limits::KEYS);
            return Err(ActionError::Invalid(format!(
                "that would take {kind} `{id}` past its limit of {mib} MiB or {keys} fields"
            )));
        }
        let fields = Arc::new(fields);
        let (held, stamps) = self.documents.entry(name).or_default();
        *held = fields.clone();
        stamps.push(stamp);
        Ok(fields)
    }

    /// Deletes what this machine has seen of a document. An edit that it has not seen brings it back.
    pub async fn delete(&mut self, kind: &str, id: &str) -> Result<()> {
        let fields = self.fields(kind, id).await?;
        self.edit(kind, id, fields.cells().fold(Edit::new(), |edit, (key, _)| edit.forget(&**key))).await?;
        Ok(())
    }

    /// A value that never leaves this machine. Begin its key with the domain's name and a slash.
    pub async fn local<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        Ok(match self.locals.get(key) {
            Some(json) => json.as_deref().map(parse_local).transpose()?,
            None => self.state.replica.local(key).await?,
        })
    }

    /// The local values whose keys begin with `prefix`, under the rest of their keys.
    pub async fn locals<T: DeserializeOwned>(&mut self, prefix: &str) -> Result<Vec<(String, T)>> {
        Ok(self.state.replica.locals(prefix).await?)
    }

    pub fn set_local(&mut self, key: &str, value: &impl Serialize) {
        self.locals.insert(key.to_owned(), Some(local_json(value)));
    }

    pub fn remove_local(&mut self, key: &str) {
        self.locals.insert(key.to_owned(), None);
    }

    /// Asks for this notification's pushes to be decided when the write is sent.
    pub fn alert(&mut self, notification: &str) {
        self.alerts.push(notification.to_owned());
    }

    /// Holds the action's reply until the errand is done, or fails it after `timeout`.
    pub(super) fn reply_after(&mut self, errand: Errand, timeout: Duration) {
        self.errand = Some((errand, timeout));
    }

    /// Lets the writes take effect, and returns the errand if there is one.
    pub(crate) async fn finish(self) -> Result<Option<(Errand, Duration)>, StoreError> {
        let replica = &mut self.state.replica;
        for (name, (fields, stamps)) in self.documents {
            replica.write(name, fields, &stamps).await?;
        }
        // A private value is local, and may change while its document does not.
        if self.locals.keys().any(|key| key.starts_with("secrets/")) {
            self.state.mask = None;
        }
        self.locals.into_iter().for_each(|(key, json)| replica.set_local(&key, json));
        self.alerts.into_iter().for_each(|notification| replica.alert(notification));
        Ok(self.errand)
    }
}

/// 80 bits: no collision in a lifetime of ids, and short enough to read.
const NEW_ID_DIGITS: usize = 20;
