//! Follows what others write to the database: other relays on PostgreSQL, and the operator's commands.
//!
//! A relay tells the others of its commits by NOTIFY. That is only a hint, so each also polls.

use std::{collections::HashMap, sync::Arc, time::Duration};

use belfry_sync_proto::{AccountId, Token, decode, encode};
use data_encoding::BASE64;
use tokio::time::{Instant, sleep};

use super::{Shared, hub::Hint, now};
use crate::{
    session::{Event, Topics},
    store::{Progress, Result},
};

pub(super) async fn follow(shared: Arc<Shared>) {
    if shared.relay.store.is_shared() {
        tokio::join!(
            poll(&shared),
            send_hints(&shared),
            receive_hints(&shared),
            keep_alive(&shared),
            keep_removals(&shared)
        );
    } else {
        poll(&shared).await;
    }
}

async fn send_hints(shared: &Shared) {
    loop {
        for hints in shared.hub.take_hints().await.chunks(HINTS_PER_NOTIFICATION) {
            let payload = BASE64.encode(&encode(&(shared.relay.id, hints)));
            report(
                "notify other relays",
                async { shared.relay.store.db().await?.notify(&payload).await }.await,
            );
        }
    }
}

async fn receive_hints(shared: &Shared) {
    loop {
        report("listen to other relays", listen(shared).await);
        sleep(RECONNECT).await;
    }
}

async fn listen(shared: &Shared) -> Result<()> {
    let Some(mut notifications) = shared.relay.store.notifications().await? else { return Ok(()) };
    loop {
        let payload = BASE64.decode(notifications.next().await?.as_bytes()).unwrap_or_default();
        if let Ok((relay, hints)) = decode::<(Token, Vec<(AccountId, Hint)>)>(&payload)
            && relay != shared.relay.id
        {
            for (account, hint) in hints {
                hint.events().for_each(|event| shared.hub.deliver(account, event));
            }
        }
    }
}

async fn poll(shared: &Shared) {
    let mut seen = HashMap::new();
    let interval = if shared.relay.policy.embedded.is_some() { EMBEDDED_POLL } else { POLL };
    loop {
        sleep(interval).await;
        report("poll the database", poll_once(shared, &mut seen).await);
    }
}

async fn poll_once(shared: &Shared, seen: &mut HashMap<AccountId, Progress>) -> Result<()> {
    let Shared { relay, hub, .. } = shared;
    for account in relay.detach(None, now()).await? {
        hub.publish(account, None, Event::Changed(Topics::PRESENCE | Topics::SHARED_MAIL));
    }
    let accounts = hub.accounts();
    let progress = relay.store.db().await?.progress(relay.id).await?;
    let before = std::mem::replace(seen, progress.into_iter().collect());
    let mut changed = Vec::new();
    for account in accounts {
        match (seen.get(&account), before.get(&account).copied().unwrap_or_default()) {
            // It has been deleted, or only a joiner is waiting on it.
            (None, _) => changed.push(account),
            (Some(_), _) if !relay.store.is_shared() => {}
            (Some(after), before) if after.sequence != before.sequence => changed.push(account),
            (Some(after), before) if after.head != before.head => {
                hub.deliver(account, Event::Head(after.head))
            }
            (Some(_), _) => {}
        }
    }
    // Each of these sessions reads the database, so they are spread out.
    let pause = (POLL / changed.len().max(1) as u32).min(LONGEST_PAUSE);
    for account in changed {
        hub.deliver(account, Event::Changed(Topics::all()));
        sleep(pause).await;
    }
    Ok(())
}

/// Any relay may be the first to start after a restore, so each keeps the removals that the others take.
async fn keep_removals(shared: &Shared) {
    let mut seen = 0;
    loop {
        sleep(POLL).await;
        report("keep removals", shared.relay.store.keep_removals(seen).await.map(|latest| seen = latest));
    }
}

/// Shows that this relay is alive, and clears up after those that are not.
async fn keep_alive(shared: &Shared) {
    let mut reachable_since = Instant::now();
    loop {
        sleep(HEARTBEAT).await;
        // After an outage of the database, the others need time to be heard from again.
        let outcome = beat(shared, reachable_since.elapsed() >= RELAY_TIMEOUT).await;
        if outcome.is_err() {
            reachable_since = Instant::now();
        }
        report("record a heartbeat", outcome);
        // The relay that took a push order may have died before it sent it.
        shared.push_work.notify_one();
    }
}

async fn beat(shared: &Shared, may_judge: bool) -> Result<()> {
    let relay = &shared.relay;
    let mut db = relay.store.db().await?;
    if !db.keep_relay_alive(relay.id, now()).await? {
        tracing::warn!("the database had given this relay up; its devices will connect again");
        db.register_relay(relay.id, now()).await?;
        std::mem::replace(&mut *shared.eviction.lock(), shared.stopping.child_token()).cancel();
    }
    if may_judge {
        db.forget_relays_before(now() - RELAY_TIMEOUT.as_millis() as i64).await?;
        drop(db);
        for account in relay.store.detach_orphans(now()).await? {
            shared.hub.publish(account, None, Event::Changed(Topics::PRESENCE | Topics::SHARED_MAIL));
        }
    }
    Ok(())
}

fn report(task: &str, outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "could not {task}");
    }
}

/// A lost notification delays a delivery by about this much.
const POLL: Duration = Duration::from_secs(2);
/// An embedded relay has no peers and seldom an operator, and its machine should be left to sleep.
const EMBEDDED_POLL: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
const RECONNECT: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Several heartbeats, with room for clocks that differ by a few seconds.
const RELAY_TIMEOUT: Duration = Duration::from_secs(20);
/// PostgreSQL takes 8,000 bytes, and a hint is at most 38 in base 64.
const HINTS_PER_NOTIFICATION: usize = 200;
