//! Turns notifications into pushes at the moment they are sent, and records what became of them.
//!
//! An action leaves an [`Intent`] beside its write. When the write is sent, [`orders`] decides from the state of
//! that moment, so a machine that has been offline rings for nothing that is over.

mod target;

use std::sync::Arc;

use belfry_domain::{
    Fields,
    notifications::{
        self, Admission, Channel, Notification, Ring, Situation, Storm, Suppression,
        delivery::{self, Decided, Delivery, Plan, Progress, State},
        route,
    },
    presence::Presence,
    settings::Settings,
    work::{self, Ask, Work},
};
use belfry_sync_proto::{
    Role, Token, digest,
    push::{About, Category, Manner, PushJob, PushOrder, PushOutcome, Verdict},
};
use jiff::{Timestamp, tz::TimeZone};
use rand::{SeedableRng, rngs::StdRng};

use self::target::Message;
pub(crate) use self::target::Target;
use crate::actions::{Context, Query, Result, devices, presence, settings};

pub(crate) type Route = route::Route<Target>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    /// Decide for each route, and send.
    Ring,
    /// Send only what has been decided and has no outcome.
    Resend,
    Cancel,
    /// Cancel one push, named by its key, whose route or row is gone.
    Abandon,
}

impl Intent {
    pub(crate) fn leave(self, cx: &mut Context<'_>, id: &str) {
        cx.alert(&format!("{}{id}", self.sign()));
    }

    fn parse(alert: &str) -> Option<(Self, &str)> {
        let intents = [Self::Ring, Self::Resend, Self::Cancel, Self::Abandon];
        intents.into_iter().find_map(|intent| Some((intent, alert.strip_prefix(intent.sign())?)))
    }

    fn sign(self) -> char {
        match self {
            Self::Ring => '+',
            Self::Resend => '=',
            Self::Cancel => '-',
            Self::Abandon => '!',
        }
    }
}

/// Decides from the present state what to push or cancel. It may be asked twice about one notification.
pub(crate) async fn orders(cx: &mut Context<'_>, alerts: &[String]) -> Result<Vec<PushOrder>> {
    let intents = alerts.iter().filter_map(|alert| Intent::parse(alert));
    let (abandoned, intents): (Vec<_>, Vec<_>) = intents.partition(|(intent, _)| *intent == Intent::Abandon);
    let orders = abandoned.iter().filter_map(|(_, key)| key.parse().ok()).map(PushOrder::Cancel).collect();
    let routes = routes(cx).await?;
    let unregistered = unregistered_phones(cx, &routes);
    if routes.is_empty() && unregistered.is_empty() {
        return Ok(orders);
    }
    let mut batch = Batch {
        badge: cx.count(Query::kind(notifications::KIND).shelf(notifications::ASKING)).await? as u32,
        presence: presence::state(cx).await?,
        storm: cx.local(STORM).await?.unwrap_or_default(),
        orders,
    };
    let calm = batch.storm;
    for (intent, id) in intents {
        if batch.is_full(cx) {
            intent.leave(cx, id);
        } else if intent == Intent::Cancel {
            batch.cancel(cx, id, &routes).await?;
        } else if let Some(notification) = Notification::read(&*cx.fields(notifications::KIND, id).await?) {
            batch.ring(cx, (id, &notification), intent, &routes).await?;
            if intent == Intent::Ring && notification.is_question() {
                record_unreachable(cx, (id, &notification), &unregistered).await?;
            }
        }
    }
    if batch.storm != calm {
        cx.set_local(STORM, &batch.storm);
    }
    Ok(batch.orders)
}

/// An outcome may arrive twice, on any machine, and before the record of the push itself.
pub(crate) async fn record(cx: &mut Context<'_>, outcome: PushOutcome) -> Result<()> {
    let at = Timestamp::from_millisecond(outcome.time).unwrap_or(cx.now());
    let (state, reason) = match &outcome.verdict {
        Verdict::Accepted => (State::Accepted, None),
        Verdict::Cancelled => (State::Cancelled, None),
        Verdict::Retrying(reason) => (State::Retrying, Some(&**reason)),
        Verdict::Failed(reason) | Verdict::Gone { reason, .. } => (State::Failed, Some(&**reason)),
    };
    let fields =
        cx.edit(delivery::KIND, &outcome.key.to_string(), Progress::record(state, reason, at)).await?;
    if let (Verdict::Gone { reason, since }, Some(Delivery { decided, .. })) =
        (outcome.verdict, Delivery::read(&fields))
        && cx.get(route::KIND, &decided.route).await?.is_some()
    {
        let since = since.and_then(|since| Timestamp::from_millisecond(since).ok()).unwrap_or(decided.at);
        cx.edit(route::KIND, &decided.route, route::gone(decided.address, &reason, since)).await?;
    }
    Ok(())
}

/// The relay has lost its data, or is another one, so it may lack the pushes that have no outcome.
pub(crate) async fn resend_waiting(cx: &mut Context<'_>) -> Result<()> {
    for (_, fields) in cx.list(Query::kind(delivery::KIND).shelf(delivery::WAITING)).await? {
        if let Some(Delivery { decided, .. }) = Delivery::read(&fields) {
            Intent::Resend.leave(cx, &decided.notification);
        }
    }
    Ok(())
}

/// This machine's own open questions have come from the relay, so it has lost them in a crash or a restore. It may
/// have lost their alerts before it could send them.
pub(crate) fn ring_for_own(cx: &mut Context<'_>, arrivals: &[(String, Arc<Fields>)]) {
    let me = cx.me().to_string();
    // Most are another machine's, and need not be parsed.
    for (id, fields) in
        arrivals.iter().filter(|(_, fields)| fields.cells().any(|(_, cell)| cell.json.contains(&me)))
    {
        if Notification::read(fields).is_some_and(|it| it.machine == me && it.is_question() && !it.read) {
            Intent::Ring.leave(cx, id);
        }
    }
}

/// Every route under its id, but for those of phones that have left the account.
pub(crate) async fn routes(cx: &mut Context<'_>) -> Result<Vec<(String, Route)>> {
    let documents = cx.list(Query::kind(route::KIND)).await?;
    let routes = documents.into_iter().filter_map(|(id, fields)| Some((id, Route::read(&fields)?)));
    let is_current =
        |route: &Route| route.target.device().is_none_or(|device| cx.roster().member(device).is_some());
    Ok(routes.filter(|(_, route)| is_current(route)).collect())
}

/// The ids of the paired phones that cannot be pushed to.
pub(crate) fn unregistered_phones(cx: &Context<'_>, routes: &[(String, Route)]) -> Vec<String> {
    let phones =
        cx.roster().members().filter(|seat| seat.member.role == Role::Phone).map(|seat| seat.id.to_string());
    phones.filter(|phone| routes.iter().all(|(id, _)| id != phone)).collect()
}

/// Records a plan for one notification and one route, and returns the key of the push.
pub(crate) async fn record_plan(
    cx: &mut Context<'_>,
    (id, notification): Subject<'_>,
    (route_id, route): &(String, Route),
    plan: Plan,
) -> Result<String> {
    let key = route.target.job_key(id).to_string();
    let decided = Decided {
        service: route.target.route().service().into(),
        address: route.address.clone(),
        ..Decided::new(id, notification, route_id, plan, cx.now())
    };
    cx.edit(delivery::KIND, &key, decided.record()).await?;
    Ok(key)
}

pub(crate) fn situation<'a>(cx: &Context<'_>, settings: &'a Settings, presence: Presence) -> Situation<'a> {
    Situation { now: cx.now(), settings, presence, local_zone: TimeZone::system, exception: None }
}

/// The title and body that a banner shows.
pub(crate) fn wording(notification: &Notification, machine: &str, ring: Ring) -> (String, String) {
    match ring.preview {
        true => (notification.headline(machine), notification.notice.body.clone()),
        false => ("Belfry".into(), category(notification).generic_line().into()),
    }
}

pub(crate) const UNREGISTERED: &str =
    "the phone has not registered for pushes; open the app and allow notifications";
/// The title and body of the alert that stands for a storm.
pub(crate) const DIGEST: (&str, &str) =
    ("More notifications", "Too many came at once. They are in the inbox.");

/// A notification and its id.
type Subject<'a> = (&'a str, &'a Notification);

/// What the alerts of one entry share.
struct Batch {
    badge: u32,
    presence: Presence,
    storm: Storm,
    orders: Vec<PushOrder>,
}

impl Batch {
    /// The rest then goes with the next entry, since the relay refuses an oversized one for good.
    fn is_full(&self, cx: &Context<'_>) -> bool {
        self.orders.len() >= cx.thresholds().push_orders_per_entry
    }

    async fn ring(
        &mut self,
        cx: &mut Context<'_>,
        subject: Subject<'_>,
        intent: Intent,
        routes: &[(String, Route)],
    ) -> Result<()> {
        let (id, notification) = subject;
        let settings = settings::effective(cx, notification.notice.project.as_deref()).await?;
        // A storm counts notifications, however many phones each goes to.
        let mut admission = None;
        for entry @ (_, route) in routes {
            let key = route.target.job_key(id);
            let plan = match Delivery::read(&*cx.fields(delivery::KIND, &key.to_string()).await?) {
                Some(delivery) if delivery.is_waiting() && !notification.read => delivery.decided.plan,
                None if intent == Intent::Ring => {
                    let plan = self.plan(cx, notification, &settings, route, &mut admission);
                    record_plan(cx, subject, entry, plan.clone()).await?;
                    plan
                }
                _ => continue,
            };
            if let Plan::Send { ring, digest } = plan {
                let job = self.job(cx, subject, &route.target, ring, digest).await?;
                self.orders.extend(job.map(Box::new).map(PushOrder::Send));
            }
        }
        Ok(())
    }

    fn plan(
        &mut self,
        cx: &Context<'_>,
        notification: &Notification,
        settings: &Settings,
        route: &Route,
        admission: &mut Option<Admission>,
    ) -> Plan {
        if let Some(reason) = &route.gone {
            return Plan::Suppress(format!("the route is dead: {reason}"));
        }
        let exception = route.exceptions.get(&notification.notice.event.name()).copied();
        let situation = Situation { exception, ..situation(cx, settings, self.presence) };
        let ring = match notifications::decide(notification, Channel::Push, situation) {
            Ok(ring) => ring,
            Err(suppression) => return Plan::Suppress(suppression.to_string()),
        };
        match *admission.get_or_insert_with(|| self.storm.admit(notification, cx.now())) {
            Admission::Alone => Plan::Send { ring, digest: false },
            Admission::Digest(hold_seconds) => {
                Plan::Send { ring: Ring { hold_seconds, ..ring }, digest: true }
            }
            Admission::Coalesced => Plan::Suppress(Suppression::Coalesced.to_string()),
        }
    }

    async fn job(
        &self,
        cx: &mut Context<'_>,
        (id, notification): Subject<'_>,
        target: &Target,
        ring: Ring,
        digest: bool,
    ) -> Result<Option<PushJob>> {
        let notice = Some(&notification.notice).filter(|_| !digest);
        let (title, body) = match notice {
            Some(_) => wording(notification, &devices::name(cx, &notification.machine).await?, ring),
            None => (DIGEST.0.into(), DIGEST.1.into()),
        };
        let (key, category, quiet, badge) =
            (target.job_key(id), category(notification), ring.quiet, self.badge);
        let work_id = notice.and_then(|notice| notice.work_id.as_deref());
        let ask_id = notice.and_then(|notice| notice.ask.as_ref()).map(|ask| &*ask.id);
        let event = &notification.notice.event.name();
        let about = About { key, id, event, work_id, ask_id, category, quiet, badge };
        let url = notice.and_then(|notice| notice.url.as_deref());
        let question = match (work_id, ask_id) {
            (Some(row), Some(ask)) if ring.preview => {
                Work(&*cx.fields(work::KIND, row).await?).find_ask(ask).map(Ask::whole_question)
            }
            _ => None,
        };
        let message = Message { title: &title, body: &body, url, question, about };
        let rng = &mut StdRng::from_rng(cx.rng());
        Ok(target.seal(&message, cx.identity(), rng).map(|payload| PushJob {
            key,
            device: target.device(),
            route: target.route(),
            payload,
            manner: Manner { category, quiet, thread: target.thread(work_id), badge },
            delay_seconds: ring.hold_seconds,
            lifetime_seconds: notification.lifetime().as_secs() as u32,
        }))
    }

    /// A push with no record may have been sent by a machine whose next entry is still on its way.
    async fn cancel(&mut self, cx: &mut Context<'_>, id: &str, routes: &[(String, Route)]) -> Result<()> {
        for (_, route) in routes {
            let key = route.target.job_key(id);
            let delivery = Delivery::read(&*cx.fields(delivery::KIND, &key.to_string()).await?);
            if delivery.as_ref().is_some_and(Delivery::is_waiting) {
                cx.edit(delivery::KIND, &key.to_string(), Progress::record(State::Cancelled, None, cx.now()))
                    .await?;
            } else if delivery.is_some_and(|delivery| delivery.status(cx.now()).state != State::Cancelled) {
                continue;
            }
            self.orders.push(PushOrder::Cancel(key));
        }
        Ok(())
    }
}

async fn record_unreachable(
    cx: &mut Context<'_>,
    (id, notification): Subject<'_>,
    phones: &[String],
) -> Result<()> {
    for phone in phones {
        let key = Token(digest("belfry unsent push", &[phone.as_bytes(), id.as_bytes()]).short());
        let decided = Decided::new(id, notification, phone, Plan::Suppress(UNREGISTERED.into()), cx.now());
        cx.edit(delivery::KIND, &key.to_string(), decided.record()).await?;
    }
    Ok(())
}

fn category(notification: &Notification) -> Category {
    match &notification.notice.ask {
        Some(ask) if ask.approval => Category::Approval,
        _ if notification.is_question() => Category::Question,
        _ => Category::Notice,
    }
}

const STORM: &str = "notifications/storm";
