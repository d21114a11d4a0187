//! Devices that come and go while relays are restored and machines sleep.

use belfry_tests::sim::{Cluster, block_on};
use jiff::SignedDuration;
use serde_json::json;

async fn names(cluster: &mut Cluster, machine: usize) -> Vec<String> {
    let devices = cluster.must(machine, "devices.list", json!({})).await;
    devices.as_array().unwrap().iter().map(|device| device["name"].as_str().unwrap().to_owned()).collect()
}

/// The titles in a machine's inbox.
async fn told(cluster: &mut Cluster, machine: usize) -> Vec<String> {
    let inbox = cluster.must(machine, "notifications.list", json!({})).await;
    inbox.as_array().unwrap().iter().map(|each| each["title"].as_str().unwrap().to_owned()).collect()
}

async fn pass_minutes(cluster: &mut Cluster, minutes: usize) {
    for _ in 0..minutes * 3 {
        cluster.settle().await;
    }
}

/// A machine that has its welcome, and is cut off before its first connection.
async fn admit(cluster: &mut Cluster, inviter: usize) -> usize {
    let joiner = cluster.add_machine(None).await;
    cluster.cut_off(joiner, true).await;
    cluster.join(joiner, inviter).await.unwrap();
    joiner
}

/// Has m0 remove m1 while m1 is cut off, then cuts m0 off too.
async fn remove_unawares(cluster: &mut Cluster) {
    cluster.cut_off(1, true).await;
    let id = cluster.machines[1].engine.device();
    cluster.must(0, "devices.remove", json!({"id": id})).await;
    cluster.settle().await;
    cluster.cut_off(0, true).await;
    cluster.settle().await;
}

#[test]
fn a_device_that_never_arrives_is_struck_off_whatever_restarts_and_whatever_the_clock() {
    for years in [-1, 0, 1] {
        block_on(async {
            let mut cluster = Cluster::new(1, 1).await;
            admit(&mut cluster, 0).await;
            cluster.machines[0].skew = SignedDuration::from_hours(years * 365 * 24);
            cluster.restart(0, None).await;
            let image = cluster.relay_image(0).await;
            cluster.restart_relay(0, Some(&image)).await;

            pass_minutes(&mut cluster, 10).await;
            assert_eq!(names(&mut cluster, 0).await, ["m0", "m1"], "it still has time");
            pass_minutes(&mut cluster, 2).await;

            assert_eq!(names(&mut cluster, 0).await, ["m0"]);
            assert!(
                told(&mut cluster, 0).await.contains(&"m1 never finished pairing, and was struck off".into())
            );
        });
    }
}

#[test]
fn a_machine_that_arrived_unseen_and_sleeps_is_never_struck_off() {
    for mishap in ["none", "emptied", "restored", "moved"] {
        block_on(async {
            let mut cluster = Cluster::new(1, 1).await;
            let backup = cluster.relay_image(0).await;
            let joiner = admit(&mut cluster, 0).await;
            cluster.cut_off(0, true).await;
            cluster.cut_off(joiner, false).await;
            cluster.settle().await;
            cluster.cut_off(joiner, true).await;

            match mishap {
                "emptied" => cluster.restart_relay(0, None).await,
                "restored" => cluster.restart_relay(0, Some(&backup)).await,
                _ => {}
            }
            cluster.cut_off(0, false).await;
            if mishap == "moved" {
                cluster.must(0, "relay.use", json!({"link": cluster.relay_link(1)})).await;
            }
            pass_minutes(&mut cluster, 12).await;

            assert_eq!(names(&mut cluster, 0).await, ["m0", "m1"], "{mishap}");
        });
    }
}

#[test]
fn a_relay_restored_to_the_middle_of_a_pairing_does_not_have_the_device_struck_off() {
    block_on(async {
        let mut cluster = Cluster::new(1, 1).await;
        let joiner = admit(&mut cluster, 0).await;
        let backup = cluster.relay_image(0).await;
        cluster.cut_off(joiner, false).await;
        cluster.settle().await;
        cluster.cut_off(joiner, true).await;

        cluster.restart_relay(0, Some(&backup)).await;
        cluster.restart(0, None).await;
        pass_minutes(&mut cluster, 12).await;
        cluster.cut_off(joiner, false).await;
        cluster.settle().await;

        assert_eq!(cluster.must(joiner, "status.show", json!({})).await["connected"], true);
    });
}

#[test]
fn the_person_is_told_of_a_device_that_no_relay_can_account_for() {
    block_on(async {
        let mut cluster = Cluster::new(1, 1).await;
        admit(&mut cluster, 0).await;
        cluster.restart_relay(0, None).await;
        pass_minutes(&mut cluster, 61).await;
        cluster.must(0, "sync.wait", json!({})).await;
        assert!(told(&mut cluster, 0).await.contains(&"m1 has not been seen since it was added".into()));
    });
}

#[test]
fn restoring_only_the_database_undoes_no_removal() {
    for is_emptied in [false, true] {
        block_on(async {
            let mut cluster = Cluster::new(1, 3).await;
            let backup = cluster.relay_image(0).await;
            cluster.cut_off(2, true).await;
            remove_unawares(&mut cluster).await;

            cluster.restore_relay_database(0, Some(&backup[..]).filter(|_| !is_emptied)).await;
            cluster.cut_off(1, false).await;
            cluster.settle().await;
            cluster.cut_off(2, false).await;
            cluster.settle().await;

            assert_eq!(cluster.must(1, "status.show", json!({})).await["removed"], true);
            assert_eq!(
                names(&mut cluster, 2).await,
                ["m0", "m2"],
                "the relay has told a machine that did not know"
            );
        });
    }
}

#[test]
fn the_time_that_a_removed_device_was_back_in_runs_from_the_restore() {
    for (connects, forks) in [(true, false), (true, true), (false, false)] {
        block_on(async {
            let mut cluster = Cluster::new(1, 3).await;
            let backup = cluster.relay_image(0).await;
            cluster.cut_off(2, true).await;
            remove_unawares(&mut cluster).await;
            pass_minutes(&mut cluster, 30).await;

            cluster.restart_relay(0, Some(&backup)).await;
            cluster.cut_off(1, !connects).await;
            cluster.cut_off(2, false).await;
            if forks {
                cluster.pair_phone(2).await.unwrap();
            }
            pass_minutes(&mut cluster, 5).await;
            cluster.machines[0].skew = SignedDuration::from_hours(-24);
            cluster.cut_off(0, false).await;
            cluster.settle().await;

            let told = told(&mut cluster, 0).await;
            let alarms: Vec<_> = told.iter().filter(|title| title.contains("back in")).collect();
            assert_eq!(alarms.len(), usize::from(connects), "{told:?}");
            assert!(
                alarms.iter().all(|title| title.starts_with("m1 was back in the account for 5m")),
                "{told:?}"
            );
        });
    }
}

#[test]
fn an_asker_takes_no_answer_from_a_device_that_it_is_removing() {
    block_on(async {
        let mut cluster = Cluster::new(1, 1).await;
        let phone = cluster.pair_phone(0).await.unwrap();
        cluster.must(0, "work.start", json!({"id": "row", "title": "Ship it"})).await;
        let question =
            json!({"id": "row", "ask": "ask", "text": "Deploy?", "waiter": {"pid": 1, "birth": "then"}});
        cluster.must(0, "work.ask", question).await;
        cluster.settle().await;
        cluster.command(phone, "work.answer", json!({"id": "row", "ask": "ask", "text": "yes"}));
        cluster.settle().await;
        cluster.cut_off(0, true).await;

        let id = cluster.phones[phone].id();
        cluster.must(0, "devices.bar", json!({"id": id})).await;

        assert_eq!(cluster.must(0, "work.take", json!({"id": "row", "asks": ["ask"]})).await, "notYet");
        cluster.cut_off(0, false).await;
        cluster.settle().await;
        assert_eq!(
            cluster.must(0, "devices.dropped", json!({"id": id})).await,
            json!(["an answer in row `row`"])
        );
    });
}
