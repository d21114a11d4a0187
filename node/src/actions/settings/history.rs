use belfry_domain::settings::{Source, history};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Place, layer, parse_key};
use crate::actions::{Access, Action, Context, Result, devices};

/// One earlier write.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Past {
    pub key: String,
    /// Null where the key was cleared.
    pub value: Option<Value>,
    pub was: Option<Value>,
    /// The name of the device that made it.
    pub machine: String,
    /// Null for a write from before its machine joined the account.
    #[schemars(with = "Option<String>")]
    pub at: Option<Timestamp>,
    pub source: Source,
    /// Whether a write that had not seen it won.
    pub lost: bool,
}

/// Lists a key's changes in the layers in force, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct History {
    pub key: String,
    #[serde(flatten)]
    pub place: Place,
}

impl Action for History {
    const NAME: &str = "settings.history";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<Past>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<Past>> {
        let key = parse_key(&self.key)?;
        let mut past = Vec::new();
        for scope in self.place.scopes(cx).await? {
            for entry in history::of(&*layer(cx, &scope).await?, key.as_str()) {
                past.push(Past::of(cx, entry, scope.source()).await?);
            }
        }
        past.sort_by_key(|past| past.at);
        past.reverse();
        Ok(past)
    }
}

impl Past {
    pub(in crate::actions) async fn of(
        cx: &mut Context<'_>,
        entry: history::Entry,
        source: Source,
    ) -> Result<Self> {
        let history::Entry { key, stamp, record, lost, .. } = entry;
        let machine = devices::name(cx, &record.machine).await?;
        let at = (stamp.micros > 0).then(|| stamp.time());
        Ok(Self { key, value: record.value, was: record.was, machine, at, source, lost })
    }
}
