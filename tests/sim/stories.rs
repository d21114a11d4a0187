//! Particular sequences that random runs meet too seldom, or cannot judge.

use belfry_tests::sim::{Cluster, Device, block_on};
use jiff::SignedDuration;
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

async fn row(cluster: &mut Cluster, machine: usize) -> Value {
    cluster.must(machine, "work.show", json!({"id": "row"})).await
}

async fn status(cluster: &mut Cluster, machine: usize) -> Value {
    cluster.must(machine, "status.show", json!({})).await
}

async fn remove(cluster: &mut Cluster, by: usize, machine: usize) {
    let id = cluster.machines[machine].engine.device();
    cluster.must(by, "devices.remove", json!({"id": id})).await;
}

/// Two machines, a phone, and a row with one open question.
async fn with_a_question() -> (Cluster, Value) {
    let mut cluster = Cluster::new(1, 2).await;
    cluster.pair_phone(0).await.unwrap();
    cluster.must(0, "work.start", json!({"id": "row", "title": "Ship it"})).await;
    let ask = cluster.must(0, "work.ask", json!({"id": "row", "text": "Deploy?"})).await["askId"].take();
    cluster.settle().await;
    (cluster, ask)
}

#[test]
fn a_removal_outlives_a_relay_that_is_restored_and_goes_on_without_it() {
    block_on(async {
        let mut cluster = Cluster::new(1, 3).await;
        let backup = cluster.relay_image(0).await;
        cluster.cut_off(1, true).await;
        cluster.cut_off(2, true).await;
        remove(&mut cluster, 0, 2).await;
        cluster.cut_off(0, true).await;
        cluster.restart_relay(0, Some(&backup)).await;
        cluster.cut_off(1, false).await;
        cluster.cut_off(2, false).await;
        cluster.pair_phone(1).await.unwrap();
        cluster.settle().await;
        assert_eq!(status(&mut cluster, 2).await["connected"], true, "no machine online knows better");

        cluster.must(0, "work.start", json!({"id": "row", "title": "Not for m2"})).await;
        cluster.cut_off(0, false).await;
        cluster.settle().await;

        assert_eq!(status(&mut cluster, 2).await["removed"], true);
        assert!(cluster.call(2, "work.show", json!({"id": "row"})).await.is_err());
        assert_eq!(row(&mut cluster, 1).await["title"], "Not for m2");
        assert!(cluster.phones[0].online);
    });
}

#[test]
fn an_addition_outlives_a_relay_that_is_restored_and_goes_on_without_it() {
    block_on(async {
        let mut cluster = Cluster::new(1, 2).await;
        let backup = cluster.relay_image(0).await;
        cluster.cut_off(1, true).await;
        let joiner = cluster.add_machine(None).await;
        cluster.join(joiner, 0).await.unwrap();
        cluster.cut_off(0, true).await;
        cluster.cut_off(joiner, true).await;
        cluster.restart_relay(0, Some(&backup)).await;
        cluster.cut_off(1, false).await;
        cluster.pair_phone(1).await.unwrap();
        cluster.cut_off(joiner, false).await;
        cluster.settle().await;
        assert_eq!(status(&mut cluster, joiner).await["connected"], false, "no machine online knows it");

        cluster.cut_off(0, false).await;
        cluster.settle().await;

        assert_eq!(status(&mut cluster, joiner).await["connected"], true);
    });
}

#[test]
fn a_note_from_a_fast_clock_does_not_come_back_over_later_ones() {
    block_on(async {
        let mut cluster = Cluster::new(1, 2).await;
        cluster.machines[0].skew = SignedDuration::from_hours(24 * 365);
        cluster.must(0, "work.start", json!({"id": "row", "title": "Ship it"})).await;
        cluster.must(0, "work.note", json!({"id": "row", "text": "From next year"})).await;
        cluster.settle().await;
        cluster.cut_off(0, true).await;
        // Enough to end a generation, so that only the stamps say which came later.
        for step in 0..20 {
            cluster.must(1, "work.note", json!({"id": "row", "text": format!("step {step}")})).await;
        }
        cluster.settle().await;
        cluster.restart_relay(0, None).await;

        cluster.cut_off(0, false).await;
        cluster.settle().await;

        for machine in 0..2 {
            assert_eq!(row(&mut cluster, machine).await["note"], "step 19");
        }
    });
}

#[test]
fn the_others_follow_a_move_whatever_the_movers_clock_does() {
    block_on(async {
        let mut cluster = Cluster::new(1, 2).await;
        cluster.must(0, "relay.use", json!({"link": cluster.relay_link(1)})).await;
        cluster.machines[0].skew = SignedDuration::from_hours(24 * 365);
        cluster.restart(0, None).await;
        cluster.settle().await;
        assert_eq!(status(&mut cluster, 1).await["relay"], json!(["relay1.test"]));
    });
}

#[test]
fn a_machine_stops_when_a_removed_device_has_changed_the_roster() {
    block_on(async {
        let mut cluster = Cluster::new(1, 2).await;
        let backup = cluster.relay_image(0).await;
        cluster.cut_off(1, true).await;
        remove(&mut cluster, 0, 1).await;
        cluster.cut_off(0, true).await;
        cluster.restart_relay(0, Some(&backup)).await;
        cluster.cut_off(1, false).await;
        cluster.pair_phone(1).await.unwrap();

        cluster.cut_off(0, false).await;
        cluster.settle().await;
        let stopped = status(&mut cluster, 0).await;
        assert!(
            stopped["problem"].as_str().unwrap().contains("changed by a device that had been removed"),
            "{stopped}"
        );
    });
}

#[test]
fn an_entry_that_only_a_reader_still_has_reaches_everyone() {
    block_on(async {
        let mut cluster = Cluster::new(1, 3).await;
        let before = cluster.machines[0].image().await;
        cluster.cut_off(2, true).await;
        cluster.doom_relay(0);
        cluster.must(0, "work.start", json!({"id": "row", "title": "Forwarded, never committed"})).await;
        cluster.restart(0, Some(&before)).await;
        cluster.drain().await;
        cluster.must(1, "work.note", json!({"id": "row", "text": "Built on it"})).await;

        cluster.cut_off(2, false).await;
        cluster.settle().await;
        for machine in [0, 2] {
            let row = row(&mut cluster, machine).await;
            assert_eq!([&row["title"], &row["note"]], ["Forwarded, never committed", "Built on it"]);
        }
    });
}

#[test]
fn a_resumed_snapshot_and_its_original_both_count() {
    // The snapshot's clock is set, either way, or else it finds its connection dead.
    for jump in [60, -60, 0] {
        block_on(async {
            let mut cluster = Cluster::new(1, 1).await;
            let twin = cluster.add_twin(0).await;
            cluster.machines[twin].skew = SignedDuration::from_secs(jump);
            if jump == 0 {
                cluster.cut_off(twin, true).await;
            }
            for machine in [0, twin] {
                cluster.must(machine, "usage.record", json!({"usd": "1"})).await;
            }
            cluster.cut_off(twin, false).await;
            cluster.settle().await;
            for machine in [0, twin] {
                assert_eq!(cluster.must(machine, "usage.show", json!({})).await["monthUsd"], 2.0, "{jump}");
            }
        });
    }
}

#[test]
fn a_clone_that_has_no_sign_of_being_one_loses_no_write_and_costs_none() {
    for first in [0, 1] {
        block_on(async {
            let mut cluster = Cluster::new(1, 1).await;
            let twin = cluster.add_twin(0).await;
            for machine in [first, 1 - first] {
                let id = format!("by-{machine}");
                cluster.must(machine, "work.start", json!({"id": id, "title": "Mine"})).await;
                cluster.must(machine, "work.ask", json!({"id": "before", "ask": id, "text": "Mine?"})).await;
                cluster.drain().await;
            }
            // Enough to end generations, and to raise the horizon over all that the two have written.
            for step in 0..300 {
                cluster.must(0, "work.note", json!({"id": "before", "text": step.to_string()})).await;
                cluster.drain().await;
            }

            cluster.cut_off(twin, false).await;
            cluster.settle().await;

            for machine in [0, twin] {
                assert_eq!(cluster.must(machine, "work.list", json!({})).await.as_array().unwrap().len(), 3);
                let row = cluster.must(machine, "work.show", json!({"id": "before"})).await;
                assert_eq!(row["asks"].as_array().unwrap().len(), 2, "m{first} first: {row}");
            }
        });
    }
}

#[test]
fn a_clock_that_was_briefly_wrong_dates_only_the_writes_of_that_time() {
    block_on(async {
        let mut cluster = Cluster::new(1, 1).await;
        let mut years = Vec::new();
        for (id, hours) in [("before", 0), ("during", 24 * 365), ("after", 0)] {
            cluster.machines[0].skew = SignedDuration::from_hours(hours);
            let row = cluster.must(0, "work.start", json!({"id": id, "title": id})).await;
            years.push(row["updatedAt"].as_str().unwrap()[..4].to_owned());
        }
        assert_eq!(years, ["2027", "2028", "2027"]);
    });
}

#[test]
fn a_result_that_is_too_large_is_never_a_null() {
    block_on(async {
        let (mut cluster, _) = with_a_question().await;
        for key in 0..15 {
            cluster
                .must(
                    0,
                    "settings.set",
                    json!({"key": format!("custom.k{key}"), "value": "x".repeat(10_000)}),
                )
                .await;
        }
        cluster.settle().await;
        let all = cluster.command(0, "settings.list", json!({}));
        let one = cluster.command(0, "settings.get", json!({"key": "custom.k0"}));
        cluster.settle().await;
        assert_eq!(cluster.phones[0].results[&all]["error"]["code"], 5);
        assert_eq!(cluster.phones[0].results[&one]["result"]["value"], "x".repeat(10_000));

        let repeat = cluster.phones[0].frame(one, &mut StdRng::seed_from_u64(1)).unwrap();
        cluster.send_from(Device::Phone(0), repeat);
        cluster.settle().await;
        let error = &cluster.phones[0].results[&one]["error"];
        assert!(error["code"] == 5 && error["message"].as_str().unwrap().contains("carried out"), "{error}");
    });
}

#[test]
fn what_a_machine_has_read_survives_its_crash() {
    block_on(async {
        let mut cluster = Cluster::new(1, 2).await;
        cluster.must(0, "work.start", json!({"id": "row", "title": "Seen"})).await;
        cluster.drain().await;
        row(&mut cluster, 1).await;

        cluster.cut_off(1, true).await;
        cluster.restart(1, None).await;

        assert_eq!(row(&mut cluster, 1).await["title"], "Seen");
    });
}

#[test]
fn a_phone_sees_a_write_whose_author_went_away_before_it_could_publish() {
    block_on(async {
        let (mut cluster, _) = with_a_question().await;
        cluster.must(0, "work.note", json!({"id": "row", "text": "Last words"})).await;
        cluster.restart(0, None).await;
        cluster.machines[0].cut_off = true;
        cluster.settle().await;
        assert_eq!(cluster.phones[0].views["board"][0]["note"], "Last words");
    });
}

#[test]
fn a_phone_sees_a_write_that_raced_its_authors_removal() {
    // Few orders of the frames have the write arrive after the removal.
    for order in 0..60 {
        block_on(async {
            let mut cluster = Cluster::new(order, 2).await;
            cluster.pair_phone(0).await.unwrap();
            cluster.must(0, "work.start", json!({"id": "row", "title": "Ship it"})).await;
            cluster.settle().await;
            cluster.must(0, "work.note", json!({"id": "row", "text": "Last words"})).await;
            remove(&mut cluster, 1, 0).await;
            cluster.settle().await;
            assert_eq!(
                row(&mut cluster, 1).await["note"],
                cluster.phones[0].views["board"][0]["note"],
                "{order}"
            );
        });
    }
}

#[test]
fn disk_use_follows_the_data_and_not_the_history() {
    block_on(async {
        let mut cluster = Cluster::new(1, 2).await;
        cluster.must(0, "work.start", json!({"id": "row", "title": "Busy"})).await;
        let mut sizes = Vec::new();
        for round in 0..2 {
            for step in 0..300 {
                cluster.must(0, "work.note", json!({"id": "row", "text": format!("{round} {step}")})).await;
                cluster.drain().await;
            }
            cluster.settle().await;
            sizes.push([
                cluster.machines[0].image().await.len(),
                cluster.machines[1].image().await.len(),
                cluster.relay_image(0).await.len(),
            ]);
        }
        assert!(sizes[0].iter().zip(sizes[1]).all(|(first, second)| second <= first + 8192), "{sizes:?}");
    });
}

#[test]
fn a_command_waits_for_a_machine_and_a_replay_changes_nothing() {
    block_on(async {
        let (mut cluster, _) = with_a_question().await;
        cluster.cut_off(0, true).await;
        cluster.cut_off(1, true).await;
        let mute = cluster.command(0, "work.mute", json!({"id": "row"}));
        cluster.settle().await;
        assert!(cluster.phones[0].results.is_empty());
        cluster.cut_off(1, false).await;
        cluster.settle().await;
        assert_eq!(row(&mut cluster, 1).await["muted"], true);

        cluster.must(1, "work.unmute", json!({"id": "row"})).await;
        for wanted in ["result", "error"] {
            cluster.phones[0].results.remove(&mute);
            let replay = cluster.phones[0].frame(mute, &mut StdRng::seed_from_u64(1)).unwrap();
            cluster.send_from(Device::Phone(0), replay);
            cluster.settle().await;
            assert!(cluster.phones[0].results[&mute].get(wanted).is_some());
            assert_eq!(row(&mut cluster, 1).await["muted"], false);
            // Enough to push it out of the ledger.
            (0..70).for_each(|_| _ = cluster.command(0, "devices.list", json!({})));
            cluster.settle().await;
        }
    });
}

#[test]
fn an_error_that_quotes_a_huge_command_does_not_block_the_outbox() {
    block_on(async {
        let (mut cluster, _) = with_a_question().await;
        let huge = cluster.command(0, "work.list", json!({"all": "\"".repeat(70_000)}));
        cluster.settle().await;
        assert!(cluster.phones[0].results[&huge]["error"].is_object());
        for machine in 0..2 {
            assert_eq!(status(&mut cluster, machine).await["pending"], 0);
        }
    });
}

#[test]
fn a_late_answer_is_refused_and_does_not_clear_a_newer_question() {
    block_on(async {
        let (mut cluster, ask) = with_a_question().await;
        cluster.must(0, "work.answer", json!({"id": "row", "text": "yes"})).await;
        cluster.must(0, "work.ask", json!({"id": "row", "text": "And migrate?"})).await;
        cluster.settle().await;
        let late = cluster.command(0, "work.answer", json!({"id": "row", "ask": ask, "text": "no"}));
        cluster.settle().await;
        assert!(cluster.phones[0].results[&late]["error"].is_object());
        assert_eq!(row(&mut cluster, 1).await["asks"][0]["text"], "And migrate?");
    });
}

#[test]
fn of_two_racing_answers_every_machine_shows_the_one_that_was_delivered() {
    block_on(async {
        let (mut cluster, ask) = with_a_question().await;
        cluster.cut_off(0, true).await;
        cluster.must(0, "work.answer", json!({"id": "row", "text": "here"})).await;
        let taken = cluster.must(0, "work.take", json!({"id": "row", "asks": [ask]})).await;
        assert_eq!(taken, json!({"answers": ["here"]}));
        cluster.command(0, "work.answer", json!({"id": "row", "ask": ask, "text": "phone"}));
        cluster.settle().await;
        cluster.cut_off(0, false).await;
        cluster.settle().await;

        let answers = cluster.phones[0].views["board"][0]["answers"].as_array().unwrap();
        let mut states: Vec<_> =
            answers.iter().map(|answer| format!("{} {}", answer["text"], answer["state"])).collect();
        states.sort();
        assert_eq!(states, [r#""here" "delivered""#, r#""phone" "too_late""#]);
    });
}

#[test]
fn a_removed_phone_can_neither_answer_nor_see_more() {
    block_on(async {
        let (mut cluster, ask) = with_a_question().await;
        cluster.cut_off(1, true).await;
        let removal = cluster.begin(0, "devices.remove", json!({"id": cluster.phones[0].id()})).await;
        cluster.drain().await;
        assert!(cluster.reply(removal).unwrap().is_ok());
        cluster.command(0, "work.answer", json!({"id": "row", "ask": ask, "text": "yes"}));
        cluster.must(0, "work.note", json!({"id": "row", "text": "Not for the phone"})).await;
        cluster.settle().await;

        assert!(cluster.phones[0].is_removed() && !cluster.phones[0].online);
        assert_eq!(cluster.phones[0].views["board"][0]["note"], Value::Null);
        assert_eq!(row(&mut cluster, 0).await["phase"], "needs_you");
    });
}
