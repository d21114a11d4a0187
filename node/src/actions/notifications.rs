//! The inbox, and the functions by which other domains reach it.

use std::{borrow::Cow, cmp::Reverse};

use belfry_domain::work::Work;
use belfry_domain::{
    ids::{self, Family},
    notifications::{
        ASKING, Channel, DISMISSED, Event, KIND, Mark, Notice, Notification, READ, UNREAD, decide,
    },
};
use belfry_sync_proto::digest;
use data_encoding::HEXLOWER;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Access, Action, ActionError, Context, Query, Result, devices, presence, secrets, settings};
use crate::alerts::{self, Intent};

/// Adds a notification and has it pushed, unless it has been raised under this id before.
pub async fn raise(cx: &mut Context<'_>, id: &str, mut notice: Notice) -> Result<()> {
    // It may quote a setting, or a row that was written before the secret was stored.
    let mask = secrets::mask(cx).await?;
    mask.apply_in_place(&mut notice.title);
    mask.apply_in_place(&mut notice.body);
    add(cx, &shortened(id), notice).await
}

/// What the notification told of has ended: it counts as read, and a push that has not gone is cancelled.
pub async fn withdraw(cx: &mut Context<'_>, id: &str) -> Result<()> {
    mark(cx, &shortened(id), Mark::Over).await.map(drop)
}

/// Deletes a row's notifications, cancels their pushes that have not gone, and returns their ids.
pub(super) async fn delete_of_row(
    cx: &mut Context<'_>,
    (row, work): (&str, Work<'_>),
) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for (id, fields) in cx.list(Query::kind(KIND).tag(row)).await? {
        if let Some(unread) = Notification::read(&fields).filter(|notification| !notification.read) {
            // It has overtaken its question, which will bring the row back and must still ring.
            if unread.notice.ask.is_some_and(|ask| work.find_ask(&ask.id).is_none()) {
                continue;
            }
            Intent::Cancel.leave(cx, &id);
        }
        cx.delete(KIND, &id).await?;
        ids.push(id);
    }
    Ok(ids)
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Notification")]
pub struct Entry {
    pub id: String,
    pub event: Event,
    /// The event, for a person.
    pub label: String,
    pub title: String,
    pub body: String,
    pub url: Option<String>,
    pub work_id: Option<String>,
    pub ask_id: Option<String>,
    pub project: Option<String>,
    /// The name of the machine that raised it.
    pub machine: String,
    pub read: bool,
    pub dismissed: bool,
    /// What it told of has ended, as when a question is answered.
    pub over: bool,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

/// Adds a notification to the inbox, and rings if the settings say so.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Send {
    /// Sending one id again changes nothing.
    pub id: Option<String>,
    pub title: String,
    pub body: Option<String>,
    /// `message` unless given.
    pub event: Option<Event>,
    /// An http or https address to open.
    pub url: Option<String>,
    pub project: Option<String>,
}

impl Action for Send {
    const NAME: &str = "notifications.send";
    const ACCESS: Access = Access::Local;
    type Output = Entry;

    fn subject(&self) -> Option<(&'static str, &str)> {
        Some((KIND, self.id.as_deref()?))
    }

    fn texts(&mut self) -> Vec<&mut String> {
        [&mut self.title].into_iter().chain(&mut self.body).collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Entry> {
        let is_chosen = self.id.is_some();
        let id = self.id.unwrap_or_else(|| cx.new_id(KIND));
        if id.is_empty() || id.len() > NAME_BYTES || id.contains(char::is_control) {
            return Err(ActionError::Invalid(format!(
                "an id is 1 to {NAME_BYTES} bytes with no control characters"
            )));
        } else if self.project.as_ref().is_some_and(|project| project.len() > NAME_BYTES) {
            return Err(ActionError::Invalid(format!(
                "a project's name may have at most {NAME_BYTES} bytes"
            )));
        } else if self.title.trim().is_empty() {
            return Err(ActionError::invalid("a notification needs a title"));
        }
        let mut notice =
            Notice::new(self.event.unwrap_or_default(), self.title, self.body.unwrap_or_default());
        if let Some(typed) = &self.url {
            match secrets::mask(cx).await?.apply(typed) {
                Cow::Borrowed(_) => notice.url = Some(web_address(typed, URL_BYTES)?.into()),
                // Without its secret it would open nothing.
                Cow::Owned(masked) => notice.body = format!("{}\n{masked}", notice.body),
            }
        }
        let is_new = cx.get(KIND, &id).await?.is_none();
        add(cx, &id, Notice { project: self.project, ..notice }).await?;
        if is_new && is_chosen {
            cx.edit(KIND, &id, ids::choose(Family::Notification, &id)).await?;
        }
        show(cx, &id)
            .await?
            .ok_or_else(|| ActionError::Conflict(format!("`{id}` has been used; choose another id")))
    }
}

/// Lists the inbox, newest first.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct List {
    /// With the dismissed ones.
    #[serde(default)]
    pub all: bool,
    pub limit: Option<usize>,
}

impl Action for List {
    const NAME: &str = "notifications.list";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<Entry>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<Entry>> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let shelves: &[_] =
            if self.all { &[ASKING, UNREAD, READ, DISMISSED] } else { &[ASKING, UNREAD, READ] };
        let mut found = shelved(cx, shelves, limit).await?;
        found.sort_by_key(|(_, notification)| Reverse(notification.created_at));
        let mut entries = Vec::new();
        for (id, notification) in found.into_iter().take(limit) {
            entries.push(describe(cx, id, notification).await?);
        }
        Ok(entries)
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Selection {
    pub ids: Vec<String>,
    pub all: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Marked {
    pub changed: usize,
}

/// Marks notifications as read on every device, and cancels their pushes that have not gone.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Read {
    #[serde(flatten)]
    pub selection: Selection,
}

impl Action for Read {
    const NAME: &str = "notifications.read";
    const ACCESS: Access = Access::Everyone;
    type Output = Marked;

    async fn run(self, cx: &mut Context<'_>) -> Result<Marked> {
        self.selection.mark(cx, Mark::Read, &[ASKING, UNREAD]).await
    }
}

/// Takes notifications out of the inbox on every device.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Dismiss {
    #[serde(flatten)]
    pub selection: Selection,
}

impl Action for Dismiss {
    const NAME: &str = "notifications.dismiss";
    const ACCESS: Access = Access::Everyone;
    type Output = Marked;

    async fn run(self, cx: &mut Context<'_>) -> Result<Marked> {
        self.selection.mark(cx, Mark::Dismissed, &[ASKING, UNREAD, READ]).await
    }
}

/// Says what this machine's desktop should show for a notification, if anything.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Announce {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Banner {
    pub title: String,
    pub body: String,
    pub quiet: bool,
}

impl Action for Announce {
    const NAME: &str = "notifications.announce";
    const ACCESS: Access = Access::Node;
    type Output = Option<Banner>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Option<Banner>> {
        let Some(notification) = read(cx, &self.id).await? else { return Ok(None) };
        let settings = settings::effective(cx, notification.notice.project.as_deref()).await?;
        let (machine, presence) =
            (devices::name(cx, &notification.machine).await?, presence::state(cx).await?);
        let ring = decide(&notification, Channel::Desktop, alerts::situation(cx, &settings, presence));
        Ok(ring.ok().map(|ring| {
            let (title, body) = alerts::wording(&notification, &machine, ring);
            Banner { title, body, quiet: ring.quiet }
        }))
    }
}

pub(super) async fn show(cx: &mut Context<'_>, id: &str) -> Result<Option<Entry>> {
    let Some(notification) = read(cx, id).await? else { return Ok(None) };
    describe(cx, id.to_owned(), notification).await.map(Some)
}

/// Other schemes could run code in whatever opens the address.
pub(super) fn web_address(typed: &str, limit: usize) -> Result<Url> {
    let url = Url::parse(typed.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|url| url.as_str().len() <= limit).ok_or_else(|| {
        ActionError::Invalid(format!(
            "the address must begin with https:// or http://, and have at most {limit} bytes"
        ))
    })
}

impl Selection {
    async fn mark(self, cx: &mut Context<'_>, how: Mark, unmarked: &[&str]) -> Result<Marked> {
        let mut ids = Vec::new();
        if self.all {
            ids.extend(shelved(cx, unmarked, usize::MAX).await?.into_iter().map(|(id, _)| id));
        }
        for id in &self.ids {
            match cx.get(KIND, id).await? {
                Some(_) => ids.push(id.clone()),
                // One of a phone's many may have expired since it saw them.
                None if self.ids.len() > 1 && matches!(cx.caller(), super::Caller::Viewer(_)) => {}
                None => {
                    let advice = "`belfry notifications list` shows them";
                    return Err(ActionError::NotFound(format!("there is no notification `{id}`; {advice}")));
                }
            }
        }
        cx.load(KIND, &ids).await?;
        let mut changed = 0;
        for id in ids {
            changed += usize::from(mark(cx, &id, how).await?);
        }
        Ok(Marked { changed })
    }
}

async fn add(cx: &mut Context<'_>, id: &str, notice: Notice) -> Result<()> {
    if cx.get(KIND, id).await?.is_none() {
        let settings = settings::effective(cx, notice.project.as_deref()).await?;
        cx.edit(KIND, id, notice.raise(&cx.me().to_string(), cx.now(), &settings)).await?;
        Intent::Ring.leave(cx, id);
    }
    Ok(())
}

/// Domains make ids from other ids, and people have to read them and type their starts.
fn shortened(id: &str) -> String {
    HEXLOWER.encode(&digest("belfry notification", &[id.as_bytes()]).0[..10])
}

/// Says whether it changed anything.
async fn mark(cx: &mut Context<'_>, id: &str, how: Mark) -> Result<bool> {
    let Some(notification) = read(cx, id).await?.filter(|it| !how.is_on(it)) else { return Ok(false) };
    cx.edit(KIND, id, how.edit()).await?;
    if !notification.read {
        Intent::Cancel.leave(cx, id);
    }
    Ok(true)
}

async fn read(cx: &mut Context<'_>, id: &str) -> Result<Option<Notification>> {
    Ok(Notification::read(&*cx.fields(KIND, id).await?))
}

/// The newest `limit` of each shelf.
async fn shelved(
    cx: &mut Context<'_>,
    shelves: &[&str],
    limit: usize,
) -> Result<Vec<(String, Notification)>> {
    let mut found = Vec::new();
    for shelf in shelves {
        let documents = cx.list(Query::kind(KIND).shelf(shelf).limit(limit)).await?;
        found.extend(
            documents.into_iter().filter_map(|(id, fields)| Some((id, Notification::read(&fields)?))),
        );
    }
    Ok(found)
}

async fn describe(cx: &mut Context<'_>, id: String, notification: Notification) -> Result<Entry> {
    let Notification { notice, machine, created_at, read, dismissed, over, unlisted, .. } = notification;
    let Notice { event, title, body, url, work_id, ask, project, .. } = notice;
    Ok(Entry {
        id,
        event,
        label: event.label().into(),
        title,
        body,
        url,
        work_id,
        ask_id: ask.map(|ask| ask.id),
        project,
        machine: devices::name(cx, &machine).await?,
        read,
        dismissed: dismissed || unlisted,
        over,
        created_at,
    })
}

/// These travel in a push beside the text, which should keep most of the room.
const NAME_BYTES: usize = 256;
const URL_BYTES: usize = 1024;
