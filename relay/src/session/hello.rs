//! Judges a hello: who the device is, whether its account may be here, and which roster stands.

use std::sync::Arc;

use belfry_sync_proto::{Hello, Refusal, RelayFrame, Role, Roster, Seat, Token, digest};

use super::{End, Member, SIGNUP_SETTING, Step, Topics, at_most, malformed, member::judge};
use crate::store::{Account, Connection, Db};

pub(super) async fn admit(step: &mut Step<'_>, nonce: Token, hello: Hello) -> Result<Member, End> {
    if !step.relay.policy.names.contains(&hello.relay_name) {
        return Err(malformed("the hello names another relay; check the relay's domain and public URL"));
    }
    let mut db = step.store().db().await?;
    let stored = match db.account(hello.account).await? {
        Some(account) => step.store().roster(&mut db, &account).await?,
        None => None,
    };
    if stored.is_none() {
        check_signup(&mut db, &hello).await?;
    }
    // Verifying takes a while, and the database has other users.
    drop(db);
    let known = known_roster(step, stored.clone(), &hello)?;
    let roster = best_roster(known.as_ref(), &hello)?;
    let role = authenticate(&roster, nonce, &hello)?;
    if stored.is_none() && roster.removed().contains(&hello.device) {
        step.send(RelayFrame::Roster(roster.records().to_vec()));
        return Err(Refusal::NotAMember.into());
    }

    let connection = Connection { id: nonce, account: hello.account, device: hello.device };
    let mut db = step.store().begin().await?;
    let outcome = async {
        if stored.is_none() {
            sign_up(step, &mut db, &roster, &hello).await?;
        }
        let (account, roster) = catch_up(step, &mut db, &roster, &hello).await?;
        if judge(&account, &roster, hello.device, hello.moves).is_ok() {
            if db.is_given_up(hello.account, hello.device).await? {
                return Err(Refusal::ExpiredCode.into());
            }
            at_most(
                CONNECTIONS_PER_DEVICE,
                db.connection_count(&connection).await? + 1,
                "connections of a device",
            )?;
            db.attach(&connection, step.relay.id, step.now).await?;
        }
        Ok::<_, End>((account, roster))
    }
    .await;
    // What the hello brought is committed even if it is what shuts this device out.
    let was_attached = outcome.is_ok();
    let (account, roster) = db.finish(outcome).await.inspect_err(|_| {
        // A commit whose answer was lost may still have happened.
        step.relay.unrecorded.lock().extend(was_attached.then_some(connection));
    })?;
    Member::welcome(step, connection, role, &hello, account, roster)
}

async fn check_signup(db: &mut Db<'_>, hello: &Hello) -> Result<(), End> {
    if db.was_deleted(hello.account).await? {
        return Err(Refusal::AccountDeleted.into());
    }
    let offered = hello.signup.ok_or(Refusal::UnknownAccount)?.to_string();
    // Comparing hashes shows nothing of the token through timing.
    let hash = |token: &[u8]| digest("belfry signup", &[token]);
    match db.setting(SIGNUP_SETTING).await? {
        Some(token) if hash(&token) == hash(offered.as_bytes()) => Ok(()),
        _ => Err(Refusal::BadSignup.into()),
    }
}

/// The stored roster, with any removals that the database has lost.
fn known_roster(
    step: &Step<'_>,
    stored: Option<Arc<Roster>>,
    hello: &Hello,
) -> Result<Option<Arc<Roster>>, End> {
    let Some(lost) = step.store().lost_roster(hello.account, stored.as_deref())? else { return Ok(stored) };
    match stored {
        // Another relay has gone on without them. Until a machine repeats them, this one can only keep its door shut.
        Some(stored) if !extends(lost.records(), &stored) => {
            if lost.removed().contains(&hello.device) && !stored.removed().contains(&hello.device) {
                return Err(Refusal::NotAMember.into());
            }
            Ok(Some(stored))
        }
        _ => Ok(Some(Arc::new(lost))),
    }
}

/// The hello's roster if it is the first or extends the stored one, and otherwise the stored one.
fn best_roster(stored: Option<&Arc<Roster>>, hello: &Hello) -> Result<Arc<Roster>, End> {
    let roster = match stored {
        Some(stored) if !extends(&hello.roster, stored) => return Ok(stored.clone()),
        Some(stored) => stored.successor(&hello.roster),
        None => hello.roster.clone().try_into(),
    };
    match roster.map_err(malformed)? {
        roster if roster.account() == hello.account => Ok(Arc::new(roster)),
        _ => Err(malformed("the roster is another account's")),
    }
}

fn authenticate(roster: &Roster, nonce: Token, hello: &Hello) -> Result<Role, End> {
    let key = |seat: &Seat| seat.member;
    let mut member = roster.seat(hello.device).map(key);
    if member.is_none() && roster.removed().contains(&hello.device) {
        // A restored relay has been told of the removal but never of the addition. The id names the key, so
        // the device's own roster serves to find it.
        member = roster.successor(&hello.roster).ok().and_then(|own| own.seat(hello.device).map(key));
    }
    let member = member.ok_or(Refusal::NotAMember)?;
    if !member.signed(&Hello::message(nonce, hello.account, &hello.relay_name), &hello.proof) {
        return Err(malformed("the hello's proof is wrong"));
    }
    Ok(member.role)
}

async fn sign_up(step: &Step<'_>, db: &mut Db<'_>, roster: &Roster, hello: &Hello) -> Result<(), End> {
    if !is_machine(roster, hello) {
        return Err(Refusal::UnknownAccount.into());
    }
    let policy = &step.relay.policy;
    if policy.embedded.is_some_and(|host| host != hello.device) {
        let in_use = |other: &Roster| {
            other.account() != hello.account && other.members().any(|seat| seat.member.role == Role::Machine)
        };
        if db.resident_rosters().await?.iter().any(in_use) {
            return Err(
                Refusal::OverLimit("it serves one account; `belfry relay serve` takes many".into()).into()
            );
        }
    }
    at_most(policy.max_accounts, db.account_count().await? + 1, "accounts")?;
    Ok(db.create_account(roster, step.now).await?)
}

/// Locks the account, and takes from the hello what the relay has missed: roster records, or a move back here.
async fn catch_up(
    step: &mut Step<'_>,
    db: &mut Db<'_>,
    offered: &Roster,
    hello: &Hello,
) -> Result<(Account, Arc<Roster>), End> {
    let (mut account, mut roster) = lock(step, db, hello).await?;
    if extends(offered.records(), &roster) {
        // A machine that has not heard of the records could make nothing of what they entail.
        let brought_by = (hello.roster == offered.records()).then_some(hello.device);
        db.extend_roster(&account, offered, brought_by, step.now).await?;
        step.publish(account.id, Topics::all());
        (account, roster) = lock(step, db, hello).await?;
    }
    if account.notice.is_some() && hello.moves > account.moves && is_machine(&roster, hello) {
        db.set_notice(account.id, None).await?;
        (account.notice, account.moves) = (None, 0);
    }
    Ok((account, roster))
}

async fn lock(step: &Step<'_>, db: &mut Db<'_>, hello: &Hello) -> Result<(Account, Arc<Roster>), End> {
    let account = db.lock_account(hello.account).await?.ok_or(Refusal::AccountDeleted)?;
    let roster = step.store().roster(db, &account).await?.ok_or(Refusal::AccountDeleted)?;
    Ok((account, roster))
}

fn extends(records: &[belfry_sync_proto::Signed], roster: &Roster) -> bool {
    records.len() > roster.records().len() && records.starts_with(roster.records())
}

fn is_machine(roster: &Roster, hello: &Hello) -> bool {
    roster.member(hello.device).is_some_and(|member| member.role == Role::Machine)
}

/// Far above a browser's tabs, or a machine's dead connections that have yet to time out.
const CONNECTIONS_PER_DEVICE: usize = 64;
