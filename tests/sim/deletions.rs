//! What was deleted stays deleted, and takes no room for ever, whatever a machine has slept through.

use belfry_node::Thresholds;
use belfry_tests::sim::{Cluster, block_on};
use serde_json::{Value, json};

/// The second machine has an open question, a row and an unread notification, and sleeps. The first ends all
/// three, and then does so much that it keeps no trace of them.
async fn after_a_long_sleep() -> Cluster {
    let thresholds = Thresholds { writes_per_sweep: 8, retention_divisor: 500, ..Thresholds::default() };
    let mut cluster = Cluster::with_thresholds(1, 2, thresholds).await;
    for id in ["asking", "deleted"] {
        cluster.must(0, "work.start", json!({"id": id, "title": id})).await;
    }
    cluster.must(0, "work.ask", json!({"id": "asking", "ask": "old", "text": "Deploy?"})).await;
    cluster.must(0, "notifications.send", json!({"id": "old", "title": "News"})).await;
    cluster.settle().await;
    cluster.sleep(1);

    cluster.stop(0).await;
    command(&mut cluster, "work.answer", json!({"id": "asking", "text": "yes"})).await;
    command(&mut cluster, "work.delete", json!({"id": "deleted"})).await;
    for round in 0..75 {
        command(&mut cluster, "work.ask", json!({"id": "asking", "text": format!("Step {round}?")})).await;
        command(&mut cluster, "work.answer", json!({"id": "asking", "text": "yes"})).await;
    }
    cluster.start(0).await;
    churn(&mut cluster, 100).await;
    cluster
}

async fn command(cluster: &mut Cluster, method: &str, params: Value) {
    cluster.must(0, method, params).await;
    cluster.end_command(0).await;
}

/// Notifications that are read, and so expire.
async fn churn(cluster: &mut Cluster, count: usize) {
    for _ in 0..count {
        cluster.must(0, "notifications.send", json!({"title": "More"})).await;
        cluster.must(0, "notifications.read", json!({"all": true})).await;
        cluster.drain().await;
    }
    cluster.settle().await;
}

async fn assert_nothing_came_back(cluster: &mut Cluster, machine: usize) {
    let rows = cluster.must(machine, "work.list", json!({})).await;
    assert_eq!(rows.as_array().unwrap().len(), 1, "{rows}");
    assert_eq!(rows[0]["asks"], json!([]));
    let inbox = cluster.must(machine, "notifications.list", json!({})).await;
    assert!(inbox.as_array().unwrap().iter().all(|notification| notification["read"] == true), "{inbox}");
}

#[test]
fn a_sleeper_learns_what_is_gone_from_the_relay_alone() {
    block_on(async {
        let mut cluster = after_a_long_sleep().await;
        cluster.sleep(0);
        cluster.start(1).await;
        cluster.settle().await;
        assert_nothing_came_back(&mut cluster, 1).await;
    });
}

#[test]
fn nothing_stays_back_when_a_sleeper_has_refilled_an_empty_relay() {
    block_on(async {
        let mut cluster = after_a_long_sleep().await;
        cluster.sleep(0);
        cluster.restart_relay(0, None).await;
        for machine in [1, 0] {
            cluster.start(machine).await;
            cluster.settle().await;
        }
        for machine in 0..2 {
            assert_nothing_came_back(&mut cluster, machine).await;
        }
    });
}

#[test]
fn a_sleepers_own_edit_still_brings_a_row_back() {
    block_on(async {
        let mut cluster = after_a_long_sleep().await;
        cluster.machines[1].cut_off = true;
        cluster.start(1).await;
        cluster.must(1, "work.note", json!({"id": "deleted", "text": "Still here"})).await;
        cluster.cut_off(1, false).await;
        cluster.settle().await;
        let row = cluster.must(0, "work.show", json!({"id": "deleted"})).await;
        assert_eq!([&row["title"], &row["note"]], ["deleted", "Still here"]);
    });
}

#[test]
fn deletions_take_no_room_for_ever() {
    block_on(async {
        let mut cluster = after_a_long_sleep().await;
        cluster.start(1).await;
        let mut sizes = Vec::new();
        for _ in 0..2 {
            churn(&mut cluster, 300).await;
            let machines = [cluster.machines[0].image().await.len(), cluster.machines[1].image().await.len()];
            sizes.push([machines[0], machines[1], cluster.relay_image(0).await.len()]);
        }
        assert!(sizes[0].iter().zip(sizes[1]).all(|(first, second)| second <= first + 8192), "{sizes:?}");
    });
}
