use belfry_domain::{
    notifications::{
        self, Notice, Notification, Ring,
        delivery::{self, Delivery, ENDED, KIND, Plan, Progress, SUPPRESSED, State, WAITING},
        route,
    },
    work::Work,
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{routes, viewer};
use crate::{
    actions::{Access, Action, ActionError, Context, Query, Result},
    alerts::{self, Intent},
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LogEntry {
    pub key: String,
    pub notification_id: String,
    pub title: String,
    /// The route's name.
    pub route: String,
    pub service: String,
    pub state: State,
    /// Why it was suppressed or held, or the provider's own words.
    pub reason: Option<String>,
    /// When it reached that state.
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// Lists the latest pushes and what became of each, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Log {
    /// 100 unless given.
    pub limit: Option<usize>,
}

impl Action for Log {
    const NAME: &str = "push.log";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<LogEntry>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<LogEntry>> {
        let (limit, mut found) = (self.limit.unwrap_or(100), Vec::new());
        for shelf in [WAITING, ENDED, SUPPRESSED] {
            let documents = cx.list(Query::kind(KIND).shelf(shelf).limit(limit)).await?;
            found.extend(
                documents.into_iter().filter_map(|(key, fields)| Some((key, Delivery::read(&fields)?))),
            );
        }
        found.sort_by_key(|(_, delivery)| std::cmp::Reverse(delivery.decided.at));
        let mut entries = Vec::new();
        for (key, delivery) in found.into_iter().take(limit) {
            entries.push(describe(cx, key, delivery).await?);
        }
        Ok(entries)
    }
}

/// Pushes a test along the real path, whatever the mutes, quiet hours and presence. `push.log` has the outcome.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Test {
    /// A route's id or name. Every route unless given.
    pub device: Option<String>,
}

impl Action for Test {
    const NAME: &str = "push.test";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<LogEntry>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<LogEntry>> {
        let mut routes = alerts::routes(cx).await?;
        if let Some(typed) = &self.device {
            let chosen = routes::find(cx, typed).await?.id;
            routes.retain(|(id, _)| *id == chosen);
        } else if routes.is_empty() {
            return Err(ActionError::Conflict(match alerts::unregistered_phones(cx, &routes).is_empty() {
                true => "there is no phone to push to; run `belfry pair phone`, or `belfry push add`".into(),
                false => alerts::UNREGISTERED.into(),
            }));
        }
        let id = cx.new_id(notifications::KIND);
        let fields = cx.edit(notifications::KIND, &id, Notice::test(&cx.me().to_string(), cx.now())).await?;
        let notification = Notification::read(&fields).expect("it was just written");
        let plan = Plan::Send { ring: Ring { quiet: false, hold_seconds: 0, preview: true }, digest: false };
        let mut entries = Vec::new();
        for route in &routes {
            let key = alerts::record_plan(cx, (&id, &notification), route, plan.clone()).await?;
            entries.extend(show(cx, &key).await?);
        }
        Intent::Resend.leave(cx, &id);
        Ok(entries)
    }
}

/// Says that a push has reached the calling phone.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Received {
    pub key: String,
}

impl Action for Received {
    const NAME: &str = "push.received";
    const ACCESS: Access = Access::Viewers;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let (phone, fields) = (viewer(cx)?.to_string(), cx.fields(KIND, &self.key).await?);
        let is_news =
            |it: &Delivery| it.decided.route == phone && it.status(cx.now()).state != State::Received;
        if Delivery::read(&fields).is_some_and(|delivery| is_news(&delivery)) {
            cx.edit(KIND, &self.key, Progress::record(State::Received, None, cx.now())).await?;
            if cx.get(route::KIND, &phone).await?.is_some() {
                cx.edit(route::KIND, &phone, route::received(cx.now())).await?;
            }
        }
        Ok(())
    }
}

/// Deletes what the log says of a row and its `notifications`, and calls off the pushes that wait.
pub(crate) async fn delete_of_row(
    cx: &mut Context<'_>,
    (id, row): (&str, Work<'_>),
    notifications: &[String],
) -> Result<()> {
    let title = delivery::title(&row.title());
    for (key, fields) in cx.list(Query::kind(KIND)).await? {
        let Some(delivery @ Delivery { decided, .. }) = &Delivery::read(&fields) else { continue };
        let is_of_row = match &decided.work_id {
            Some(work_id) => work_id == id,
            None if notifications.contains(&decided.notification) => true,
            // An entry that names no row, and has outlived its notification, is known only by its title.
            None => {
                decided.title == title && cx.get(notifications::KIND, &decided.notification).await?.is_none()
            }
        };
        if is_of_row {
            cx.delete(KIND, &key).await?;
            if delivery.is_waiting() {
                Intent::Abandon.leave(cx, &key);
            }
        }
    }
    Ok(())
}

pub(crate) async fn show(cx: &mut Context<'_>, key: &str) -> Result<Option<LogEntry>> {
    let Some(delivery) = Delivery::read(&*cx.fields(KIND, key).await?) else { return Ok(None) };
    describe(cx, key.to_owned(), delivery).await.map(Some)
}

async fn describe(cx: &mut Context<'_>, key: String, delivery: Delivery) -> Result<LogEntry> {
    let (Progress { state, reason, at }, decided) = (delivery.status(cx.now()), delivery.decided);
    let (route, service) = (routes::name(cx, &decided.route).await?, decided.service);
    Ok(LogEntry {
        key,
        notification_id: decided.notification,
        title: decided.title,
        route,
        service,
        state,
        reason,
        at,
    })
}
