//! The registry: the roster's members, with the names that only the account can read.

use belfry_domain::{
    devices::{self, KIND, Name, Profile},
    notifications::{Event, Notice},
};
use belfry_sync_proto::{DeviceId, Introduction, Seat};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, ActionError, Caller, Context, Result, notifications, push};
use crate::{
    StoreError,
    account::Removal,
    engine::State,
    sync::{Errand, RELAY_WAIT},
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub id: String,
    pub name: String,
    /// `machine`, `phone` or `browser`.
    pub kind: String,
    pub platform: Option<String>,
    #[schemars(with = "Option<String>")]
    pub registered_at: Option<Timestamp>,
    pub online: bool,
    #[schemars(with = "Option<String>")]
    pub last_seen_at: Option<Timestamp>,
    /// When a phone last reported that a push had reached it.
    #[schemars(with = "Option<String>")]
    pub last_received_at: Option<Timestamp>,
    /// Whether this is the machine that made the list.
    pub this_machine: bool,
    pub hosts_relay: bool,
}

/// Lists the account's devices, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {}

impl Action for List {
    const NAME: &str = "devices.list";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<Device>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<Device>> {
        let seats: Vec<_> = cx.roster().members().cloned().collect();
        let mut devices = Vec::new();
        for seat in &seats {
            devices.push(describe(cx, seat).await?);
        }
        Ok(devices)
    }
}

/// Renames a device. A phone or browser may rename only itself.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rename {
    /// The device's id or name.
    pub id: String,
    pub name: String,
}

impl Action for Rename {
    const NAME: &str = "devices.rename";
    const ACCESS: Access = Access::Everyone;
    type Output = Device;

    async fn run(self, cx: &mut Context<'_>) -> Result<Device> {
        let (id, device) = find_within_reach(cx, &self.id).await?;
        let name = Name::new(&self.name).map_err(ActionError::invalid)?;
        if unique(cx, id, name.clone()).await? != name {
            return Err(ActionError::Conflict(format!(
                "another device is called {}; choose another name",
                name.as_str()
            )));
        }
        cx.edit(KIND, &device.id, devices::rename(&name)).await?;
        Ok(Device { name: name.as_str().to_owned(), ..device })
    }
}

/// Removes a device and changes the account's keys. It succeeds only once the relay has the removal, which
/// this machine owes the relay even if it fails. A phone or browser may remove only itself.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Remove {
    /// The device's id or name.
    pub id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemovedDevice {
    #[serde(flatten)]
    pub device: Device,
    /// The secrets that it could read, which should be rotated.
    pub secrets: Vec<super::secrets::SecretInfo>,
}

impl Action for Remove {
    const NAME: &str = "devices.remove";
    const ACCESS: Access = Access::People;
    type Output = RemovedDevice;

    async fn run(self, cx: &mut Context<'_>) -> Result<RemovedDevice> {
        let removed = Bar { id: self.id }.run(cx).await?;
        cx.reply_after(Errand::Remove(removed.device.id.parse().map_err(ActionError::invalid)?), RELAY_WAIT);
        Ok(removed)
    }
}

/// Begins a removal without waiting for the relay. From now on this machine runs none of the device's commands,
/// and it removes the device as soon as it is connected.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Bar {
    /// The device's id or name.
    pub id: String,
}

impl Action for Bar {
    const NAME: &str = "devices.bar";
    const ACCESS: Access = Access::LocalPerson;
    type Output = RemovedDevice;

    async fn run(self, cx: &mut Context<'_>) -> Result<RemovedDevice> {
        // The node may have finished the removal before its caller comes to wait for it.
        let gone =
            cx.roster().seats().iter().find(|seat| seat.removed.is_some() && seat.id.to_string() == self.id);
        if let Some(seat) = gone.cloned() {
            return Ok(RemovedDevice { device: describe(cx, &seat).await?, secrets: Vec::new() });
        }
        let (id, device) = find_within_reach(cx, &self.id).await?;
        if id == cx.me() {
            return Err(ActionError::invalid(
                "that is this machine; run `belfry account leave` to take it out",
            ));
        } else if device.hosts_relay {
            let name = device.name;
            return Err(ActionError::Conflict(format!(
                "{name} runs the account's relay; move the account with `belfry relay use LINK` first"
            )));
        }
        let secrets = super::secrets::held_by(cx, id).await?;
        cx.state.account.removals.entry(id).or_default();
        cx.state.save_account();
        Ok(RemovedDevice { device, secrets })
    }
}

/// What a device that this machine removed had left waiting. None of it was carried out.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Dropped {
    /// The device's whole id.
    pub id: String,
}

impl Action for Dropped {
    const NAME: &str = "devices.dropped";
    const ACCESS: Access = Access::LocalPerson;
    type Output = Vec<String>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<String>> {
        Ok(cx.local(&format!("{DROPPED}{}", self.id)).await?.unwrap_or_default())
    }
}

/// The member that `typed` names: by its id or its name.
pub async fn find(cx: &mut Context<'_>, typed: &str) -> Result<(DeviceId, Device)> {
    let all = List {}.run(cx).await?;
    match named(&all, typed, |device| (&device.id, &device.name))[..] {
        [device] => Ok((device.id.parse().map_err(ActionError::invalid)?, device.clone())),
        [] => Err(ActionError::NotFound(format!(
            "no device is called `{typed}`; `belfry devices list` shows them"
        ))),
        ref found => {
            Err(ActionError::Invalid(format!("`{typed}` could be {} devices; give the id", found.len())))
        }
    }
}

/// The items that have `typed` as their id or name.
pub(super) fn named<'a, T>(items: &'a [T], typed: &str, id_and_name: fn(&T) -> (&str, &str)) -> Vec<&'a T> {
    let is_named = |(id, name): (&str, &str)| id == typed || name.eq_ignore_ascii_case(typed);
    items.iter().filter(|item| is_named(id_and_name(item))).collect()
}

/// A device's name, even after it has left, or else the start of its id.
pub async fn name(cx: &mut Context<'_>, id: &str) -> Result<String> {
    Ok(cx.fields(KIND, id).await?.get("name").unwrap_or_else(|| id.chars().take(8).collect()))
}

/// `None` unless the id is a member's.
pub(super) async fn show(cx: &mut Context<'_>, id: &str) -> Result<Option<Device>> {
    let seat = cx.roster().members().find(|seat| seat.id.to_string() == id).cloned();
    let Some(seat) = seat else { return Ok(None) };
    describe(cx, &seat).await.map(Some)
}

/// Records this machine's identity, under the name that its `former` one had.
pub(crate) async fn register_self(state: &mut State, former: Option<DeviceId>) -> Result<(), StoreError> {
    let (default_name, platform) = (state.machine.default_name.clone(), state.machine.platform.clone());
    let mut cx = Context::new(state, Caller::Node);
    let registered = async {
        let typed = match former {
            Some(former) => name(&mut cx, &former.to_string()).await?,
            None => default_name,
        };
        let me = cx.me();
        register(&mut cx, me, &typed, &platform).await
    };
    registered.await.or_else(ActionError::or_default)?;
    cx.finish().await.map(drop)
}

/// This machine has just added a device to the roster.
pub(crate) async fn added(cx: &mut Context<'_>, introduction: &Introduction) -> Result<()> {
    let (id, kind) = (introduction.member.id(), introduction.member.role.as_str());
    register(cx, id, &introduction.name, &introduction.platform).await?;
    let expected = devices::expect(cx.now());
    cx.edit(KIND, &id.to_string(), expected).await?;
    let title = format!("{} joined the account", name(cx, &id.to_string()).await?);
    let body = format!("If you did not add this {kind}, remove it with `belfry devices remove`.");
    notifications::raise(cx, &format!("added-{id}"), Notice::new(Event::DeviceAdded, title, body)).await
}

/// A device was added long ago, and nothing shows whether it came.
pub(crate) async fn missed(cx: &mut Context<'_>, device: DeviceId) -> Result<()> {
    let title = format!("{} has not been seen since it was added", name(cx, &device.to_string()).await?);
    let body = "If its pairing failed, remove it with `belfry devices remove`.";
    notifications::raise(cx, &format!("missed-{device}"), Notice::new(Event::DeviceAdded, title, body)).await
}

/// A removed device has changed the roster on a relay that had forgotten its removal.
pub(crate) async fn usurped(
    cx: &mut Context<'_>,
    device: DeviceId,
    at_most: Option<SignedDuration>,
) -> Result<()> {
    let title = format!("{} is back in the account", name(cx, &device.to_string()).await?);
    let length = at_most.map(|length| format!(" for up to {}", in_words(length))).unwrap_or_default();
    let body = format!(
        "The relay has lost its removal and let it in{length}. It has changed the list of devices, so this \
         machine has stopped syncing; `belfry status` says what to do."
    );
    notifications::raise(cx, &format!("usurped-{device}"), Notice::new(Event::DeviceAdded, title, body)).await
}

/// This machine has removed a device from the roster, or renewed the keys after it left.
pub(crate) async fn removed(cx: &mut Context<'_>, device: DeviceId, removal: Removal) -> Result<()> {
    let name = name(cx, &device.to_string()).await?;
    let dropped = Vec::from_iter(removal.dropped);
    let mut body = String::new();
    if !dropped.is_empty() {
        body = format!("What it left waiting was dropped: {}.", dropped.join("; "));
        cx.set_local(&format!("{DROPPED}{device}"), &dropped);
    }
    if let Some(length) = removal.back_in_for {
        let title = format!("{name} was back in the account for {}", in_words(length));
        let body = format!(
            "The relay was restored from before its removal, and it connected. It is out again, but could read \
             what was synced meanwhile, and what it changed stays. {body}"
        );
        let id = format!("back-in-{device}-{}", length.as_millis());
        notifications::raise(cx, &id, Notice::new(Event::DeviceRemoved, title, body)).await?;
    }
    let title = if removal.never_arrived {
        notifications::withdraw(cx, &format!("added-{device}")).await?;
        format!("{name} never finished pairing, and was struck off")
    } else {
        format!("{name} was removed from the account")
    };
    notifications::raise(cx, &format!("removed-{device}"), Notice::new(Event::DeviceRemoved, title, body))
        .await?;
    push::forget(cx, &device.to_string()).await?;
    cx.delete(crate::viewers::LEDGER, &device.to_string()).await
}

async fn register(cx: &mut Context<'_>, id: DeviceId, typed: &str, platform: &str) -> Result<()> {
    let name = Name::new(typed).or_else(|_| Name::new("device")).map_err(ActionError::invalid)?;
    let edit = devices::register(&unique(cx, id, name).await?, platform, cx.now());
    cx.edit(KIND, &id.to_string(), edit).await.map(drop)
}

async fn unique(cx: &mut Context<'_>, id: DeviceId, name: Name) -> Result<Name> {
    let (all, id) = (List {}.run(cx).await?, id.to_string());
    Ok(name
        .unique_among(&Vec::from_iter(all.iter().filter(|other| other.id != id).map(|other| &*other.name))))
}

async fn find_within_reach(cx: &mut Context<'_>, typed: &str) -> Result<(DeviceId, Device)> {
    let (id, device) = find(cx, typed).await?;
    match cx.caller() {
        Caller::Viewer(viewer) if viewer != id => Err(ActionError::Forbidden(
            "a phone or browser may change only itself; use one of the machines".into(),
        )),
        _ => Ok((id, device)),
    }
}

async fn describe(cx: &mut Context<'_>, seat: &Seat) -> Result<Device> {
    let id = seat.id.to_string();
    let Profile { platform, registered_at, .. } = Profile::read(&*cx.fields(KIND, &id).await?);
    let online = cx.is_online(seat.id) == Some(true);
    let presence = cx.state.network.presence.get(&seat.id);
    let last_seen_at = presence.and_then(|presence| Timestamp::from_millisecond(presence.last_seen).ok());
    Ok(Device {
        name: name(cx, &id).await?,
        last_received_at: push::last_received(cx, &id).await?,
        id,
        kind: seat.member.role.as_str().to_owned(),
        platform,
        registered_at,
        online,
        last_seen_at: if online { Some(cx.now()) } else { last_seen_at },
        this_machine: seat.id == cx.me(),
        hosts_relay: cx.state.account.host() == Some(seat.id),
    })
}

/// Rounded up to a second, or past an hour to a minute.
fn in_words(length: SignedDuration) -> String {
    let seconds = length.as_secs().max(0) + 1;
    let rounded = if seconds > 3600 { (seconds + 59) / 60 * 60 } else { seconds };
    format!("{:#}", SignedDuration::from_secs(rounded))
}

/// Begins the key of the local value that lists what a device left waiting.
const DROPPED: &str = "devices/dropped/";
