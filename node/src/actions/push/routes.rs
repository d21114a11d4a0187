use std::collections::BTreeMap;

use belfry_domain::{
    devices::Name,
    notifications::{
        Channel, Event,
        delivery::{self, Delivery, Progress, State},
        route::{self, KIND},
    },
};
use belfry_sync_proto::{
    Blob, Token,
    push::{BarkKey, PhoneKeys, Route as Address},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::viewer;
use crate::{
    actions::{Access, Action, ActionError, Context, Query, Result, devices, notifications::web_address},
    alerts::{self, Intent, Route, Target},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteSummary {
    /// A phone's route has the phone's id.
    pub id: String,
    pub name: String,
    /// `apns`, `webPush`, `bark` or `ntfy`. None for a phone that has not registered.
    pub service: Option<String>,
    #[schemars(with = "Option<String>")]
    pub registered_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub last_received_at: Option<Timestamp>,
    /// Events that it is sent, or not, whatever the settings say.
    pub exceptions: BTreeMap<String, bool>,
    pub problem: Option<String>,
}

/// Lists the ways that the account rings phones, and what is wrong with any.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Routes {}

impl Action for Routes {
    const NAME: &str = "push.routes";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<RouteSummary>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<RouteSummary>> {
        let (routes, mut summaries) = (alerts::routes(cx).await?, Vec::new());
        for (id, route) in &routes {
            summaries.push(summarize(cx, id, route).await?);
        }
        summaries.sort_by_key(|summary| summary.registered_at);
        for id in alerts::unregistered_phones(cx, &routes) {
            let (name, problem) = (devices::name(cx, &id).await?, Some(alerts::UNREGISTERED.into()));
            summaries.push(RouteSummary { id, name, problem, ..RouteSummary::default() });
        }
        Ok(summaries)
    }
}

/// Says where and how to push to the calling phone. A phone does this at every launch.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Register {
    pub route: PhoneRoute,
    /// An uncompressed P-256 point, in base64url.
    #[schemars(with = "String")]
    pub public_key: Blob,
    /// 16 bytes, in base64url.
    #[schemars(with = "String")]
    pub auth_secret: Blob,
    /// Where the web app is, which Web Push needs.
    pub app_url: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PhoneRoute {
    Apns { token: String, sandbox: bool },
    WebPush { endpoint: String },
}

impl Action for Register {
    const NAME: &str = "push.register";
    const ACCESS: Access = Access::Viewers;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let (device, keys) =
            (viewer(cx)?, PhoneKeys { public_key: self.public_key, auth_secret: self.auth_secret });
        keys.check().map_err(ActionError::invalid)?;
        let mut app = self.app_url.map(|url| web_address(&url, APP_URL_BYTES)).transpose()?;
        app.iter_mut().for_each(|url| url.set_fragment(None));
        let route = match self.route {
            PhoneRoute::Apns { token, sandbox } if Address::is_apns_token(&token) => {
                Address::Apns { token: token.to_lowercase(), sandbox }
            }
            PhoneRoute::Apns { .. } => return Err(ActionError::invalid("an APNs token is hexadecimal")),
            PhoneRoute::WebPush { .. } if app.is_none() => {
                return Err(ActionError::invalid("Web Push needs `appUrl`"));
            }
            PhoneRoute::WebPush { endpoint } => {
                Address::WebPush { endpoint: web_address(&endpoint, ADDRESS_BYTES)?.into() }
            }
        };
        let target = Target::Phone { device, route, keys, app_url: app.map(String::from) };
        // An app that was paired again is a new device with the old token, and would get everything twice.
        let id = device.to_string();
        for (other, _) in with_address(cx, &target).await?.filter(|(other, _)| *other != id) {
            forget(cx, &other).await?;
        }
        register(cx, &id, &target).await
    }
}

/// Stops pushes to the calling phone.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unregister {}

impl Action for Unregister {
    const NAME: &str = "push.unregister";
    const ACCESS: Access = Access::Viewers;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        forget(cx, &viewer(cx)?.to_string()).await
    }
}

/// Adds a Bark device or an ntfy topic. Adding one address again keeps its route.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Add {
    pub service: Ringer,
    pub url: String,
    pub name: Option<String>,
    /// The key that the Bark app already has. One is made unless it is given.
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Ringer {
    Bark,
    Ntfy,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Added {
    #[serde(flatten)]
    pub route: RouteSummary,
    /// What to enter in the Bark app.
    pub key: Option<String>,
}

impl Action for Add {
    const NAME: &str = "push.add";
    const ACCESS: Access = Access::LocalPerson;
    type Output = Added;

    async fn run(self, cx: &mut Context<'_>) -> Result<Added> {
        let given_key = self.key.map(BarkKey::try_from).transpose().map_err(ActionError::invalid)?;
        let url = self.service.address(&self.url)?.into();
        let fresh = match (self.service, given_key.clone()) {
            (Ringer::Bark, key) => {
                Target::Bark { url, key: key.unwrap_or_else(|| BarkKey::random(cx.rng())) }
            }
            (Ringer::Ntfy, None) => Target::Ntfy { url, secret: Token::random(cx.rng()) },
            (Ringer::Ntfy, Some(_)) => return Err(ActionError::invalid("only Bark takes a key")),
        };
        let others = Routes {}.run(cx).await?;
        let (id, target, old_name) = match with_address(cx, &fresh).await?.next() {
            Some((id, old)) => (id, if given_key.is_some() { fresh } else { old.target }, old.name),
            None if others.len() < ROUTES => (cx.new_id(KIND), fresh, None),
            None => {
                return Err(ActionError::Conflict(format!(
                    "the account has {ROUTES} routes; remove one first"
                )));
            }
        };
        let name = self.name.or(old_name).unwrap_or_else(|| target.route().service().into());
        let taken: Vec<_> = others.iter().filter(|other| other.id != id).map(|other| &*other.name).collect();
        let name = Name::new(&name).map_err(ActionError::invalid)?.unique_among(&taken);
        cx.edit(KIND, &id, route::name(name.as_str())).await?;
        register(cx, &id, &target).await?;
        let key = if let Target::Bark { key, .. } = target { Some(key.as_str().into()) } else { None };
        Ok(Added { route: summary(cx, &id).await?, key })
    }
}

/// Removes a route. A phone's comes back when its app next opens, unless the device is removed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Remove {
    /// The route's id or name.
    pub id: String,
}

impl Action for Remove {
    const NAME: &str = "push.remove";
    const ACCESS: Access = Access::LocalPerson;
    type Output = RouteSummary;

    async fn run(self, cx: &mut Context<'_>) -> Result<RouteSummary> {
        let route = find(cx, &self.id).await?;
        forget(cx, &route.id).await?;
        Ok(route)
    }
}

/// Sends one route an event, or spares it one, whatever the settings say for the rest.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Except {
    /// The route's id or name.
    pub id: String,
    pub event: Event,
    /// None follows the settings again.
    pub pushed: Option<bool>,
}

impl Action for Except {
    const NAME: &str = "push.set";
    const ACCESS: Access = Access::People;
    type Output = RouteSummary;

    async fn run(self, cx: &mut Context<'_>) -> Result<RouteSummary> {
        if self.event.is_fixed(Channel::Push) {
            let event = self.event.name();
            return Err(ActionError::Invalid(format!(
                "whether `{event}` is pushed is fixed; mute its row, project or machine instead"
            )));
        }
        let id = find(cx, &self.id).await?.id;
        cx.edit(KIND, &id, route::except(self.event, self.pushed)).await?;
        summary(cx, &id).await
    }
}

/// A line for each route that has a problem.
pub(crate) async fn warnings(cx: &mut Context<'_>) -> Result<Vec<String>> {
    let routes = Routes {}.run(cx).await?.into_iter();
    Ok(routes.filter_map(|route| Some(format!("{}: {}", route.name, route.problem?))).collect())
}

pub(crate) async fn last_received(cx: &mut Context<'_>, device: &str) -> Result<Option<Timestamp>> {
    Ok(Route::read(&*cx.fields(KIND, device).await?).and_then(|route| route.last_received_at))
}

/// Deletes a route, and calls off the pushes that wait for it.
pub(crate) async fn forget(cx: &mut Context<'_>, id: &str) -> Result<()> {
    for (key, _) in cx.list(Query::kind(delivery::KIND).tag(id).shelf(delivery::WAITING)).await? {
        let cancelled = Progress::record(State::Cancelled, Some("the route was removed"), cx.now());
        cx.edit(delivery::KIND, &key, cancelled).await?;
        Intent::Abandon.leave(cx, &key);
    }
    cx.delete(KIND, id).await
}

pub(crate) async fn show_route(cx: &mut Context<'_>, id: &str) -> Result<Option<RouteSummary>> {
    let Some(route) = Route::read(&*cx.fields(KIND, id).await?) else { return Ok(None) };
    summarize(cx, id, &route).await.map(Some)
}

/// The registered route that `typed` names: by its id or its name.
pub(super) async fn find(cx: &mut Context<'_>, typed: &str) -> Result<RouteSummary> {
    let routes = Routes {}.run(cx).await?;
    match devices::named(&routes, typed, |route| (&route.id, &route.name))[..] {
        [RouteSummary { service: None, .. }] => Err(ActionError::Conflict(alerts::UNREGISTERED.into())),
        [route] => Ok(route.clone()),
        [] => {
            Err(ActionError::NotFound(format!("no route is called `{typed}`; `belfry push list` shows them")))
        }
        _ => Err(ActionError::Invalid(format!(
            "`{typed}` could be several routes; give the id from `belfry push list`"
        ))),
    }
}

/// Works for a route that has been removed too, if it was a phone's.
pub(super) async fn name(cx: &mut Context<'_>, id: &str) -> Result<String> {
    match Route::read(&*cx.fields(KIND, id).await?).and_then(|route| route.name) {
        Some(name) => Ok(name),
        None => devices::name(cx, id).await,
    }
}

impl Ringer {
    /// The address to post to, from one as the service's app gives it out.
    fn address(self, typed: &str) -> Result<Url> {
        let typed = if typed.contains("://") { typed.into() } else { format!("https://{}", typed.trim()) };
        let mut url = web_address(&typed, ADDRESS_BYTES)?;
        let mut path: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
        // Bark's app copies the address with a sample message and options after the device key.
        let is_device_key =
            |segment: &&str| segment.len() >= 20 && segment.chars().all(|c| c.is_ascii_alphanumeric());
        if let (Self::Bark, Some(key)) = (self, path.iter().position(is_device_key)) {
            path.truncate(key + 1);
        }
        let is_name = |last: &&str| last.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !path.last().is_some_and(is_name) {
            return Err(ActionError::invalid(match self {
                Self::Bark => "the address must end in the device key, as in https://api.day.app/KEY",
                Self::Ntfy => {
                    "the address must end in a topic of letters, digits, - and _, as in https://ntfy.sh/TOPIC"
                }
            }));
        }
        url.set_path(&path.join("/"));
        url.set_fragment(None);
        if self == Self::Bark {
            url.set_query(None);
        }
        Ok(url)
    }
}

async fn register(cx: &mut Context<'_>, id: &str, target: &Target) -> Result<()> {
    let edit = route::register(&*cx.fields(KIND, id).await?, target, target.address(), cx.now());
    cx.edit(KIND, id, edit).await.map(drop)
}

async fn with_address(
    cx: &mut Context<'_>,
    target: &Target,
) -> Result<impl Iterator<Item = (String, Route)> + use<>> {
    let address = target.address();
    Ok(alerts::routes(cx).await?.into_iter().filter(move |(_, route)| route.address == address))
}

async fn summary(cx: &mut Context<'_>, id: &str) -> Result<RouteSummary> {
    Ok(show_route(cx, id).await?.expect("the caller has just found or written it"))
}

async fn summarize(cx: &mut Context<'_>, id: &str, route: &Route) -> Result<RouteSummary> {
    let mut latest = Vec::new();
    for shelf in [delivery::WAITING, delivery::ENDED] {
        let documents =
            cx.list(Query::kind(delivery::KIND).tag(id).shelf(shelf).limit(delivery::JUDGED)).await?;
        latest.extend(documents.iter().filter_map(|(_, fields)| Delivery::read(fields)));
    }
    latest.retain(|delivery| delivery.decided.address == route.address);
    latest.sort_by_key(|delivery| std::cmp::Reverse(delivery.decided.at));
    let gone =
        route.gone.as_ref().map(|reason| format!("its route is dead ({reason}); open the app on the phone"));
    Ok(RouteSummary {
        id: id.into(),
        name: name(cx, id).await?,
        service: Some(route.target.route().service().into()),
        registered_at: Some(route.registered_at),
        last_received_at: route.last_received_at,
        exceptions: route.exceptions.clone(),
        problem: gone.or_else(|| delivery::trouble(&latest, route.target.device().is_some(), cx.now())),
    })
}

/// Each push is sealed once for each.
const ROUTES: usize = 64;
/// Twice the longest endpoints, which are Microsoft's.
const ADDRESS_BYTES: usize = 2048;
/// It travels in every push.
const APP_URL_BYTES: usize = 300;

#[cfg(test)]
mod tests {
    use super::Ringer::*;

    #[test]
    fn takes_an_address_as_people_paste_it() {
        let bark = "https://api.day.app/F5u42Bd3HyW8KxkUqo2gRA";
        for (service, typed, meant) in [
            (Bark, format!("{bark}/Body Text?sound=minuet"), Some(bark)),
            (Bark, format!(" {bark}/\n"), Some(bark)),
            (Bark, "http://nas:8080/bark/mine/".into(), Some("http://nas:8080/bark/mine")),
            (Bark, "https://api.day.app/".into(), None),
            (Ntfy, "ntfy.sh/my_topic".into(), Some("https://ntfy.sh/my_topic")),
            (Ntfy, "https://ntfy.sh/t?auth=x#y".into(), Some("https://ntfy.sh/t?auth=x")),
            (Ntfy, "my_topic".into(), None),
            (Ntfy, "https://ntfy.sh/my topic".into(), None),
            (Ntfy, "file:///etc/passwd".into(), None),
        ] {
            assert_eq!(service.address(&typed).ok().map(String::from).as_deref(), meant, "{typed}");
        }
    }
}
