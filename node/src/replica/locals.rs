//! Values that stay on this machine, committed together with the documents.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::Replica;
use crate::store::{Batch, StoreError};

#[derive(Default)]
pub(super) struct Locals {
    read: BTreeMap<String, Option<Arc<str>>>,
    written: BTreeMap<String, Option<Arc<str>>>,
}

impl Locals {
    pub(super) fn has_unstored(&self) -> bool {
        !self.written.is_empty()
    }

    pub(super) fn store(&mut self, batch: &mut Batch) {
        for (key, value) in std::mem::take(&mut self.written) {
            batch.put_local(&key, value.clone());
            self.read.insert(key, value);
        }
    }

    pub(super) fn forget_read(&mut self) {
        self.read.clear();
    }
}

impl Replica {
    pub(crate) async fn local<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, StoreError> {
        let Locals { read, written } = &mut self.locals;
        let value = match written.get(key).or(read.get(key)) {
            Some(value) => value.clone(),
            None => {
                let value = self.store.local(key).await?.map(Arc::from);
                read.entry(key.to_owned()).or_insert(value).clone()
            }
        };
        value.as_deref().map(parse_local).transpose()
    }

    /// The values whose keys begin with `prefix`, under the rest of their keys.
    pub(crate) async fn locals<T: DeserializeOwned>(
        &mut self,
        prefix: &str,
    ) -> Result<Vec<(String, T)>, StoreError> {
        self.stage().await?;
        let values = self.store.locals(prefix).await?;
        self.locals.read.extend(values.iter().map(|(key, value)| (key.clone(), Some(value.as_str().into()))));
        values.iter().map(|(key, value)| Ok((key[prefix.len()..].to_owned(), parse_local(value)?))).collect()
    }

    pub(crate) fn set_local(&mut self, key: &str, json: Option<Arc<str>>) {
        self.locals.written.insert(key.to_owned(), json);
    }
}

pub(crate) fn local_json(value: &impl Serialize) -> Arc<str> {
    serde_json::to_string(value).expect("a local value is plain data").into()
}

pub(crate) fn parse_local<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    serde_json::from_str(json).map_err(|_| StoreError::Damaged("local value"))
}
