//! Pairing, commands, views and pushes.

use std::time::Duration;

use belfry_push::Settlement;
use belfry_relay::session::Input;
use belfry_sync_proto::{
    Blob, Cursor, DeviceFrame, DeviceId, Handled, Mail, Purpose, Refusal, RelayFrame, Role,
    limits::{
        ARRIVAL_GRACE, COMMANDS_WAITING, ENTRY_BYTES, MAIL_BYTES, MAIL_LEASE, OPEN_INVITATIONS,
        PAIRING_LIFETIME, VIEWS,
    },
    push::{Category, Manner, PushJob, PushOrder, PushOutcome, Route, Verdict},
};

use crate::stage::{DESK, LAPTOP, NOTHING, PHONE, Peer, Stage, token};

pub(crate) async fn a_code_admits_one_joiner(mut stage: Stage) {
    let (desk, laptop) = (stage.connect(DESK).await, stage.connect(LAPTOP).await);
    stage.send(desk, DeviceFrame::Invite { mailbox: token(1) }).await;
    let joiner = knock(&mut stage, 1).await;
    assert_eq!(stage.frames(desk), [RelayFrame::Mail { id: token(1), mail: Mail::Knock(blob("it is I")) }]);
    assert_eq!(stage.heard(laptop), NOTHING);

    stage.send(desk, DeviceFrame::Invite { mailbox: token(1) }).await;
    let (second, mistyped) = (knock(&mut stage, 1).await, knock(&mut stage, 2).await);
    assert_eq!((stage.refusal(second), stage.refusal(mistyped)), (Refusal::UsedCode, Refusal::UnknownCode));
    stage.send(laptop, DeviceFrame::Admit { mailbox: token(1), welcome: blob("not the inviter") }).await;

    let addition = stage.account.add(Role::Machine);
    stage.send(desk, DeviceFrame::Extend(addition)).await;
    stage.send(desk, DeviceFrame::Admit { mailbox: token(1), welcome: blob("welcome") }).await;
    let roster = stage.account.roster.records().to_vec();
    assert_eq!(stage.frames(joiner), [RelayFrame::Admitted { welcome: blob("welcome"), roster }]);
    assert!(stage.is_closed(joiner));
    let desk = stage.connect(DESK).await;
    assert_eq!(stage.heard(desk), NOTHING);
}

pub(crate) async fn a_code_expires_and_an_inviter_may_be_absent(mut stage: Stage) {
    let desk = stage.connect(DESK).await;
    for mailbox in 0..=OPEN_INVITATIONS as u8 {
        stage.send(desk, DeviceFrame::Invite { mailbox: token(mailbox) }).await;
    }
    stage.input(desk, Input::Closed).await;
    let (displaced, joiner) = (knock(&mut stage, 0).await, knock(&mut stage, 1).await);
    assert_eq!(stage.refusal(displaced), Refusal::ExpiredCode);
    stage.wait(Duration::from_secs(29)).await;
    assert!(!stage.is_closed(joiner));
    stage.wait(PAIRING_LIFETIME).await;
    assert_eq!(stage.refusal(joiner), Refusal::InviterAbsent);

    let (late, desk) = (knock(&mut stage, 2).await, stage.connect(DESK).await);
    assert_eq!(stage.refusal(late), Refusal::ExpiredCode);
    assert_eq!(stage.heard(desk), NOTHING, "the joiner has given up");
}

pub(crate) async fn a_joiner_may_knock_again_and_its_dead_connection_takes_nothing_back(mut stage: Stage) {
    let desk = stage.connect(DESK).await;
    stage.send(desk, DeviceFrame::Invite { mailbox: token(1) }).await;
    stage.input(desk, Input::Closed).await;
    let device = DeviceId([1; 16]);
    let (dead, live) = (knock_as(&mut stage, 1, device).await, knock_as(&mut stage, 1, device).await);
    stage.input(dead, Input::Closed).await;

    let desk = stage.connect(DESK).await;
    assert_eq!(stage.frames(desk), [RelayFrame::Mail { id: token(1), mail: Mail::Knock(blob("it is I")) }]);
    stage.input(live, Input::Closed).await;
    stage.send(desk, DeviceFrame::Admit { mailbox: token(1), welcome: blob("welcome") }).await;

    let again = knock_as(&mut stage, 1, device).await;
    assert!(matches!(stage.frames(again)[..], [RelayFrame::Admitted { .. }]));
    assert_eq!(stage.heard(desk), NOTHING);
}

pub(crate) async fn a_joiner_that_is_given_up_cannot_arrive_until_its_inviter_has_decided(mut stage: Stage) {
    let desk = stage.connect(DESK).await;
    for mailbox in [3, 4] {
        stage.send(desk, DeviceFrame::Invite { mailbox: token(mailbox) }).await;
        let addition = stage.account.add(Role::Phone);
        let device = stage.account.devices[usize::from(mailbox)].id();
        knock_as(&mut stage, mailbox, device).await;
        stage.send(desk, DeviceFrame::Extend(addition)).await;
    }
    let (prompt, absent) = (stage.connect(3).await, stage.account.devices[4].id());
    stage.input(prompt, Input::Closed).await;
    stage.frames(desk);

    stage.wait(PAIRING_LIFETIME + ARRIVAL_GRACE).await;
    assert_eq!(stage.frames(desk), [RelayFrame::Mail { id: token(4), mail: Mail::Absent(absent) }]);
    let late = stage.greet(4, |_| {}).await;
    assert_eq!(stage.refusal(late), Refusal::ExpiredCode);

    let handled = vec![Handled { id: token(4), result: None }];
    stage.write_with(desk, "I have seen it", |append| append.handled = handled).await;
    let spared = stage.connect(4).await;
    assert!(!stage.is_closed(spared));
}

pub(crate) async fn a_command_goes_to_one_machine_and_its_result_comes_back(mut stage: Stage) {
    let (desk, laptop, phone) =
        (stage.connect(DESK).await, stage.connect(LAPTOP).await, stage.connect(PHONE).await);
    command(&mut stage, phone, 1, "answer").await;
    command(&mut stage, phone, 1, "answer").await;
    assert_eq!(stage.heard(desk), ["answer"]);
    handle(&mut stage, desk, DESK, 1, "done").await;
    handle(&mut stage, laptop, LAPTOP, 1, "done twice").await;
    command(&mut stage, phone, 1, "answer").await;
    assert_eq!(stage.heard(phone), ["queued 1", "queued 1", "done", "queued 1"]);
    stage.wait(2 * MAIL_LEASE).await;
    assert_eq!(stage.heard(laptop), ["entry", "yours 0"]);

    let phone = stage.connect(PHONE).await;
    assert_eq!(stage.heard(phone), ["done"]);
    stage.send(phone, DeviceFrame::Collected(token(1))).await;
    let phone = stage.connect(PHONE).await;
    assert_eq!(stage.heard(phone), NOTHING);
}

pub(crate) async fn mail_passes_in_order_to_another_machine(mut stage: Stage) {
    let (desk, phone) = (stage.connect(DESK).await, stage.connect(PHONE).await);
    let texts: Vec<_> = (0..20).map(|number| format!("command {number}")).collect();
    for (text, id) in texts.iter().zip((0..20).rev()) {
        command(&mut stage, phone, id, text).await;
    }
    let laptop = stage.connect(LAPTOP).await;
    assert_eq!(stage.heard(desk), texts);
    stage.wait(MAIL_LEASE - Duration::from_secs(1)).await;
    assert_eq!(stage.heard(laptop), NOTHING);
    stage.wait(Duration::from_secs(5)).await;
    assert_eq!((stage.heard(laptop), stage.heard(desk)), (texts.clone(), vec![]));

    stage.input(laptop, Input::Closed).await;
    assert_eq!(stage.heard(desk), texts, "a lease ends with its session");
    stage.wait(MAIL_LEASE + Duration::from_secs(5)).await;
    assert_eq!(stage.heard(desk), texts, "a machine that is alone is offered it again");
}

pub(crate) async fn a_machines_dead_connection_does_not_hold_its_mail(mut stage: Stage) {
    let (dead, phone) = (stage.connect(DESK).await, stage.connect(PHONE).await);
    command(&mut stage, phone, 1, "first").await;
    let desk = stage.connect(DESK).await;
    handle(&mut stage, desk, DESK, 1, "done").await;
    command(&mut stage, phone, 2, "second").await;
    assert_eq!(stage.heard(desk), ["first", "yours 0", "second"]);
    assert_eq!(stage.heard(dead), ["first", "entry"]);
}

pub(crate) async fn a_viewer_gets_the_newest_views_and_never_the_log(mut stage: Stage) {
    let (desk, phone) = (stage.connect(DESK).await, stage.connect(PHONE).await);
    let (one, two) = (stage.write(desk, "one").await, stage.write(desk, "two").await);
    let unknown = Cursor { position: 9, ..two };
    for (name, cursor, text) in [
        ("board", two, "new"),
        ("board", one, "old"),
        ("board", unknown, "?"),
        ("inbox", one, "a"),
        ("inbox", one, "b"),
    ] {
        view(&mut stage, desk, name, cursor, text).await;
    }
    assert_eq!(stage.heard(phone), ["board: new", "inbox: a", "inbox: b"]);
    let phone = stage.connect(PHONE).await;
    stage.send(phone, DeviceFrame::Ping(1)).await;
    assert_eq!(stage.heard(phone), ["board: new", "inbox: b", "Pong(1)"]);

    let removal = stage.account.remove(LAPTOP);
    stage.send(desk, DeviceFrame::Extend(removal)).await;
    let append = DeviceFrame::Append(stage.account.append(DESK, 0, b"entry"));
    for frame in [
        append,
        DeviceFrame::Invite { mailbox: token(1) },
        DeviceFrame::Extend(vec![]),
        DeviceFrame::DeleteAccount,
    ] {
        let phone = stage.connect(PHONE).await;
        stage.send(phone, frame).await;
        assert_eq!(stage.heard(phone), [r#"Malformed("this kind of device may not send that frame")"#]);
    }
}

pub(crate) async fn a_push_is_committed_with_its_entry_and_its_outcome_comes_back(mut stage: Stage) {
    let desk = stage.connect(DESK).await;
    let (at_once, held, ignored) = (push(&stage, 1, 0), push(&stage, 2, 60), push(&stage, 3, 0));
    stage.write_with(desk, "ask", |append| append.pushes = vec![at_once.clone(), held]).await;
    stage
        .write_with(desk, "stale", |append| (append.pushes, append.entry.roster_length) = (vec![ignored], 3))
        .await;
    assert_eq!(claim(&stage).await, [(1, false)]);
    assert_eq!(claim(&stage).await, [], "a claimed job is leased");

    let outcome = Some(PushOutcome { key: token(1), time: stage.now, verdict: Verdict::Accepted });
    let account = stage.account.roster.account();
    let settlement = Settlement { account, key: token(1), retry_at: None, attempts: 0, outcome };
    stage.relay.store.settle_pushes(stage.now, &[settlement]).await.unwrap();
    stage.send(desk, DeviceFrame::Ping(1)).await;
    assert_eq!(stage.heard(desk), ["yours 0", "Accepted", "Pong(1)"]);

    stage
        .write_with(desk, "answer", |append| append.pushes = vec![at_once, PushOrder::Cancel(token(2))])
        .await;
    assert_eq!(claim(&stage).await, [(2, true)], "the repeat is dropped and the held job is due, cancelled");
}

pub(crate) async fn a_removal_takes_the_devices_mail_and_pushes(mut stage: Stage) {
    let (laptop, phone) = (stage.connect(LAPTOP).await, stage.connect(PHONE).await);
    let order = push(&stage, 1, 0);
    stage.write_with(laptop, "ask", |append| append.pushes = vec![order]).await;
    stage.send(laptop, DeviceFrame::Invite { mailbox: token(1) }).await;
    command(&mut stage, phone, 1, "allow").await;

    stage.account.remove(PHONE);
    stage.account.remove(LAPTOP);
    let (desk, order) = (stage.connect(DESK).await, push(&stage, 2, 0));
    stage.write_with(desk, "ask", |append| append.pushes = vec![order]).await;
    stage.wait(2 * MAIL_LEASE).await;
    assert_eq!(stage.heard(desk), ["dropped allow", "ask", "yours 0"]);
    assert_eq!(claim(&stage).await, []);
    let joiner = knock(&mut stage, 1).await;
    assert_eq!(stage.refusal(joiner), Refusal::UnknownCode);
}

pub(crate) async fn what_is_over_a_limit_is_refused(mut stage: Stage) {
    let over = |limit: usize, what: &str| Refusal::OverLimit(format!("{limit} {what}"));
    let desk = stage.connect(DESK).await;
    let cursor = stage.write(desk, "one").await;
    for name in 0..=VIEWS {
        assert!(!stage.is_closed(desk));
        view(&mut stage, desk, &name.to_string(), cursor, "").await;
    }
    assert_eq!(stage.refusal(desk), over(VIEWS, "views"));
    let desk = stage.connect(DESK).await;
    stage.write_with(desk, "", |append| append.entry.body = vec![0; ENTRY_BYTES + 1].into()).await;
    assert_eq!(stage.refusal(desk), over(ENTRY_BYTES, "bytes in an entry"));

    let phone = stage.connect(PHONE).await;
    command(&mut stage, phone, 0, &"x".repeat(MAIL_BYTES)).await;
    assert_eq!(stage.refusal(phone), over(MAIL_BYTES, "bytes in a command"));
    let (phone, command) = (stage.connect(PHONE).await, stage.account.seal(PHONE, Purpose::Command, b""));
    for id in 0..=COMMANDS_WAITING as u128 {
        assert!(!stage.is_closed(phone));
        let id = belfry_sync_proto::Token(id.to_be_bytes());
        stage.send(phone, DeviceFrame::Command { id, command: command.clone() }).await;
    }
    assert_eq!(stage.refusal(phone), over(COMMANDS_WAITING, "commands waiting"));
}

fn blob(text: &str) -> Blob {
    text.as_bytes().to_vec().into()
}

/// As a device that has never knocked before.
async fn knock(stage: &mut Stage, mailbox: u8) -> Peer {
    knock_as(stage, mailbox, DeviceId::random(&mut rand::rng())).await
}

async fn knock_as(stage: &mut Stage, mailbox: u8, device: DeviceId) -> Peer {
    let (joiner, _) = stage.dial();
    stage
        .send(joiner, DeviceFrame::Knock { mailbox: token(mailbox), device, introduction: blob("it is I") })
        .await;
    joiner
}

pub(crate) async fn command(stage: &mut Stage, phone: Peer, id: u8, text: &str) {
    let command = stage.account.seal(PHONE, Purpose::Command, text.as_bytes());
    stage.send(phone, DeviceFrame::Command { id: token(id), command }).await;
}

async fn handle(stage: &mut Stage, peer: Peer, machine: usize, id: u8, result: &str) {
    let result = Some(stage.account.seal(machine, Purpose::Result, result.as_bytes()));
    stage.write_with(peer, "entry", |append| append.handled = vec![Handled { id: token(id), result }]).await;
}

pub(crate) async fn view(stage: &mut Stage, desk: Peer, name: &str, cursor: Cursor, text: &str) {
    let view = stage.account.seal(DESK, Purpose::View, text.as_bytes());
    stage.send(desk, DeviceFrame::View { name: name.into(), cursor, view }).await;
}

/// For the phone. No worker runs in these stories, so nothing is ever sent.
pub(crate) fn push(stage: &Stage, key: u8, delay_seconds: u32) -> PushOrder {
    PushOrder::Send(Box::new(PushJob {
        key: token(key),
        device: Some(stage.account.devices[PHONE].id()),
        route: Route::Apns { token: "00".into(), sandbox: true },
        payload: blob("envelope"),
        manner: Manner { category: Category::Question, quiet: false, thread: token(0), badge: 1 },
        delay_seconds,
        lifetime_seconds: 3600,
    }))
}

/// Each due job's key, and whether it is cancelled.
pub(crate) async fn claim(stage: &Stage) -> Vec<(u8, bool)> {
    let claim = stage.relay.store.claim_pushes(stage.now, stage.now + 30_000, 10).await.unwrap();
    claim.jobs.iter().map(|queued| (queued.job.key.0[0], queued.cancelled)).collect()
}
