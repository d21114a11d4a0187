//! Checkpoints, and the quota that they keep an account within.

use belfry_relay::session::Input;
use belfry_sync_proto::{Cursor, DeviceFrame, Purpose, Refusal, Role, limits::BATCH_BYTES};

use crate::stage::{DESK, LAPTOP, PHONE, Peer, Stage, token};

pub(crate) async fn the_log_is_dropped_one_checkpoint_behind(mut stage: Stage) {
    let desk = stage.connect(DESK).await;
    let (one, two) = (stage.write(desk, "one").await, stage.write(desk, "two").await);
    checkpoint(&mut stage, desk, &["a", "b"], two).await;
    let three = stage.write(desk, "three").await;
    assert_eq!(reading(&mut stage, None).await, ["chunk a", "chunk b", "three"]);
    assert_eq!(reading(&mut stage, Some(one)).await, ["two", "three"]);

    checkpoint(&mut stage, desk, &["c"], three).await;
    assert_eq!(reading(&mut stage, None).await, ["chunk c"]);
    assert_eq!(reading(&mut stage, Some(two)).await, ["three"]);
    assert_eq!(reading(&mut stage, Some(one)).await, ["UnknownCursor"]);
}

pub(crate) async fn a_checkpoint_that_is_not_whole_and_later_changes_nothing(mut stage: Stage) {
    let desk = stage.connect(DESK).await;
    let (one, two) = (stage.write(desk, "one").await, stage.write(desk, "two").await);
    checkpoint(&mut stage, desk, &["good"], two).await;
    let three = stage.write(desk, "three").await;

    for covers in [one, two, Cursor { tag: token(1), ..three }] {
        checkpoint(&mut stage, desk, &["bad"], covers).await;
    }
    for (indexes, chunks) in [(&[0, 1][..], 3), (&[0, 2], 2), (&[1], 1), (&[0, 1, 0], 2), (&[], 0)] {
        for &index in indexes {
            chunk(&mut stage, desk, index, "bad").await;
        }
        stage.send(desk, DeviceFrame::Checkpoint { chunks, covers: three }).await;
    }
    chunk(&mut stage, desk, 0, "under the old roster").await;
    let addition = stage.account.add(Role::Phone);
    stage.send(desk, DeviceFrame::Extend(addition)).await;
    stage.send(desk, DeviceFrame::Checkpoint { chunks: 1, covers: three }).await;
    assert_eq!(reading(&mut stage, None).await, ["chunk good", "three"]);

    // Abandoned uploads do not pile up and keep a later one out.
    for _ in 0..5 {
        let quitter = stage.connect(DESK).await;
        chunk(&mut stage, quitter, 0, "abandoned").await;
        stage.input(quitter, Input::Closed).await;
    }
    checkpoint(&mut stage, desk, &["better"], three).await;
    stage.input(desk, Input::Closed).await;
    assert_eq!(reading(&mut stage, None).await, ["chunk better"]);
}

pub(crate) async fn a_reader_is_told_when_its_checkpoint_is_dropped(mut stage: Stage) {
    let (desk, large) = (stage.connect(DESK).await, "x".repeat(BATCH_BYTES));
    let one = stage.write(desk, "one").await;
    checkpoint(&mut stage, desk, &[&large, &large], one).await;
    let line = stage.dial();
    stage.stop_reading(line.0);
    let slow = stage.greet_on(line, LAPTOP, |_| {}).await;
    stage.input(slow, Input::Drained).await;
    assert_eq!(stage.heard(slow).len(), 2, "the roster and one chunk");

    let two = stage.write(desk, "two").await;
    checkpoint(&mut stage, desk, &["small"], two).await;
    stage.input(slow, Input::Drained).await;
    assert_eq!(stage.heard(slow), ["UnknownCursor"]);
}

pub(crate) async fn a_checkpoint_is_asked_for_as_the_log_grows(mut stage: Stage) {
    stage.relay.policy.checkpoint_floor_bytes = 30_000;
    let (desk, laptop) = (stage.connect(DESK).await, stage.connect(LAPTOP).await);
    assert_eq!(writes_until_asked(&mut stage, desk).await, 3);
    assert_eq!(writes_until_asked(&mut stage, laptop).await, 3, "another machine is not asked at once");
    let covers = stage.cursor(desk);
    checkpoint(&mut stage, desk, &[&"x".repeat(80_000)], covers).await;
    assert_eq!(writes_until_asked(&mut stage, laptop).await, 8);
}

pub(crate) async fn a_full_account_can_still_remove_a_device_and_make_room(mut stage: Stage) {
    let (desk, text) = (stage.connect(DESK).await, "x".repeat(10_000));
    let covers = stage.write(desk, &text).await;
    stage.relay.store.set_quota(stage.account.roster.account(), Some(5_000)).await.unwrap();
    stage.write(desk, "too much").await;
    assert_eq!(stage.heard(desk), ["yours 0", "Full { quota: 5000 }"]);
    let removal = stage.account.remove(PHONE);
    stage.send(desk, DeviceFrame::Extend(removal)).await;
    assert_eq!(stage.heard(desk), ["roster 6"]);

    checkpoint(&mut stage, desk, &[&text], covers).await;
    stage.write(desk, "passed over").await;
    assert_eq!(stage.heard(desk), [""; 0], "a checkpoint that does not fit changes nothing");

    checkpoint(&mut stage, desk, &["small"], covers).await;
    assert!(matches!(stage.refusal(desk), Refusal::Unavailable(_)));
    assert_eq!(reading(&mut stage, Some(covers)).await, ["UnknownCursor"], "it may hold what the log lacks");
    let desk = stage.connect(DESK).await;
    stage.write(desk, "again").await;
    assert_eq!(reading(&mut stage, None).await, ["chunk small", "again"]);
}

async fn chunk(stage: &mut Stage, desk: Peer, index: u32, text: &str) {
    let chunk = stage.account.seal(DESK, Purpose::Entry, text.as_bytes());
    stage.send(desk, DeviceFrame::Chunk { index, chunk }).await;
}

pub(crate) async fn checkpoint(stage: &mut Stage, desk: Peer, chunks: &[&str], covers: Cursor) {
    for (text, index) in chunks.iter().zip(0..) {
        chunk(stage, desk, index, text).await;
    }
    stage.send(desk, DeviceFrame::Checkpoint { chunks: chunks.len() as u32, covers }).await;
}

/// What a machine is sent when it connects with this cursor.
async fn reading(stage: &mut Stage, cursor: Option<Cursor>) -> Vec<String> {
    let laptop = stage.resume(LAPTOP, cursor).await;
    stage.heard(laptop)
}

async fn writes_until_asked(stage: &mut Stage, peer: Peer) -> usize {
    for count in 1..100 {
        stage.write(peer, &"x".repeat(10_000)).await;
        if stage.heard(peer).contains(&"CheckpointWanted".into()) {
            return count;
        }
    }
    panic!("no checkpoint was asked for")
}
