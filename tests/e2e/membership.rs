//! Removing devices, and leaving or deleting an account.

use belfry_tests::{
    harness::{Machine, Relay, copy_folder, eventually, sync, until},
    phone::Phone,
};
use serde_json::json;

use crate::{pairing::knock_and_vanish, world};

#[test]
fn a_removed_machine_is_cut_off_keeps_its_data_and_can_start_again() {
    let world = world();
    let relay = world.relay();
    let [a, b, c] = world.account(&relay, ["a", "b", "c"]);
    a.run(&["work", "start", "Before", "--id", "before"]);
    sync(&[&a, &b]);
    c.stop();
    c.run(&["work", "start", "Offline during the removal", "--id", "offline"]);
    assert!(a.fail(&["devices", "remove", "b"]).contains("--yes"));

    a.run(&["devices", "remove", "b", "--yes"]);
    until("b learns of it", || b.status()["removed"] == true);
    a.run(&["work", "start", "After", "--id", "after"]);
    b.run(&["work", "start", "From the removed", "--id", "removed"]);
    sync(&[&a, &c]);

    assert_eq!(b.status()["connected"], false);
    assert!(b.fail(&["sync", "wait"]).contains("was removed from the account"));
    b.run(&["work", "show", "before"]);
    let mut asker = b.spawn(&["work", "ask", "Alone?", "--id", "removed", "--wait"]);
    until("b asks", || b.json(&["work", "show", "removed"])["phase"] == "needs_you");
    b.run(&["work", "answer", "yes", "--id", "removed"]);
    assert_eq!(asker.line(), "yes");
    b.fail(&["work", "show", "after"]);
    a.fail(&["work", "show", "removed"]);
    a.run(&["work", "show", "offline"]);
    c.run(&["work", "show", "after"]);

    b.join(&a);
    sync(&[&b, &a]);
    a.run(&["work", "show", "removed"]);
}

#[test]
fn a_removal_that_cannot_reach_the_relay_is_made_once_the_node_does() {
    let world = world();
    let mut relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    relay.stop();
    until("a notices", || a.status()["connected"] == false);

    assert!(a.fail(&["devices", "remove", "b", "--yes"]).contains("not in effect"));

    relay.start();
    sync(&[&a]);
    assert_eq!(a.json(&["devices", "list"]).as_array().unwrap().len(), 1);
    until("b learns of it", || b.status()["removed"] == true);
}

#[test]
#[ignore = "needs node"]
fn what_a_phone_left_waiting_is_dropped_by_a_removal_that_starts_the_node() {
    let (_relay, desk) = with_commands_waiting();

    let said = desk.run(&["devices", "remove", "iPhone", "--yes"]);

    assert_dropped(&desk);
    assert!(said.contains("an answer in row `deploy`") && said.contains("`notifications.muted`"), "{said}");
}

#[test]
#[ignore = "needs node"]
fn what_a_phone_left_waiting_is_dropped_by_a_removal_that_finds_the_relay_down() {
    for is_running in [true, false] {
        let (mut relay, desk) = with_commands_waiting();
        relay.stop();
        if is_running {
            desk.up();
        }

        assert!(desk.fail(&["devices", "remove", "iPhone", "--yes"]).contains("not in effect"));
        relay.start();
        if !is_running {
            desk.up();
        }

        assert_dropped(&desk);
    }
}

#[test]
#[ignore = "needs node"]
fn answers_that_wait_for_a_sleeping_asker_are_dropped_too() {
    let world = world();
    let relay = world.relay();
    let [desk, laptop] = world.account(&relay, ["desk", "laptop"]);
    let mut phone = Phone::pair(&desk.invite("phone").1, "iPhone");
    desk.run(&["work", "start", "Deploy", "--id", "deploy"]);
    let mut asker = desk.spawn(&["work", "ask", "To production?", "--id", "deploy", "--wait"]);
    let _requester = desk.spawn(&["secrets", "request", "TOKEN", "--reason", "To deploy"]);
    let ask = phone.view("board", |rows| rows[0]["phase"] == "needs_you")[0]["asks"][0]["id"].take();
    let card = eventually("the card arrives", || laptop.json(&["secrets", "requests"])[0].get("id").cloned());
    sync(&[&desk, &laptop]);
    desk.stop();
    phone.call("work.answer", json!({"id": "deploy", "ask": ask, "text": "yes"})).unwrap();
    phone.call("secrets.answer", json!({"id": card, "choice": "decline"})).unwrap();

    let dropped = laptop.json(&["devices", "remove", "iPhone", "--yes"])["dropped"].take();

    assert_eq!(dropped, json!(["an answer in row `deploy`", "an answer to a request for a secret"]));
    desk.up();
    sync(&[&laptop, &desk]);
    assert_eq!(desk.json(&["secrets", "requests"])[0]["id"], card);
    desk.run(&["work", "answer", "--id", "deploy", "no"]);
    assert_eq!(asker.line(), "no");
}

/// A stopped machine, whose phone has since answered its question and changed a setting.
fn with_commands_waiting() -> (Relay, Machine) {
    let world = world();
    let relay = world.relay();
    let desk = world.founder("desk", &relay);
    let mut phone = Phone::pair(&desk.invite("phone").1, "iPhone");
    desk.run(&["work", "start", "Deploy", "--id", "deploy"]);
    desk.run(&["work", "ask", "To production?", "--id", "deploy"]);
    let ask = phone.view("board", |rows| rows[0]["phase"] == "needs_you")[0]["asks"][0]["id"].take();
    desk.stop();
    phone.send("work.answer", json!({"id": "deploy", "ask": ask, "text": "yes"}));
    phone.send("settings.set", json!({"key": "notifications.muted", "value": true}));
    (relay, desk)
}

fn assert_dropped(desk: &Machine) {
    sync(&[desk]);
    assert_eq!(desk.json(&["work", "show", "deploy"])["phase"], "needs_you");
    assert_eq!(desk.json(&["settings", "get", "notifications.muted"])["value"], false);
    let told = notification(desk, "iPhone was removed");
    assert!(told.contains("an answer in row `deploy`") && told.contains("`notifications.muted`"), "{told}");
}

/// Waits for a notification whose title begins so, and returns its body.
pub(crate) fn notification(machine: &Machine, title: &str) -> String {
    eventually(&format!("the person is told that {title}"), || {
        let all = machine.json(&["notifications", "list"]);
        let found =
            all.as_array().unwrap().iter().find(|each| each["title"].as_str().unwrap().starts_with(title));
        found.map(|found| found["body"].as_str().unwrap().to_owned())
    })
}

#[test]
fn a_removed_machines_codes_end_with_it_and_so_does_a_device_that_is_halfway_in() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    let (halfway, late) = (world.machine("halfway"), world.machine("late"));
    let ((_first, used), (_second, unused)) = (b.invite("machine"), b.invite("machine"));
    knock_and_vanish(&halfway, &used);

    assert_eq!(a.json(&["devices", "remove", "b", "--yes"])["dropped"], json!(["2 pairing codes"]));

    assert_eq!(a.json(&["devices", "list"]).as_array().unwrap().len(), 1);
    assert!(late.fail(&["join", &unused]).contains("no such pairing code"));
    assert!(halfway.fail(&["join", &used]).contains("already been used"));
    halfway.join(&a);
}

#[test]
fn the_host_of_an_embedded_relay_must_stay() {
    let world = world();
    let (a, b) = (world.machine("a"), world.machine("b"));
    a.up();
    b.join(&a);
    assert!(b.fail(&["devices", "remove", "a", "--yes"]).contains("relay use"));
    assert!(a.fail(&["account", "leave", "--yes"]).contains("relay use"));
}

#[test]
fn a_machine_that_leaves_hands_over_its_writes_and_keeps_its_data() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    b.stop();
    b.run(&["work", "start", "Last words", "--id", "row"]);

    b.run(&["account", "leave", "--yes"]);

    a.run(&["sync", "wait"]);
    assert_eq!(a.json(&["devices", "list"]).as_array().unwrap().len(), 1);
    assert_eq!(a.json(&["work", "show", "row"])["machine"], "b");
    b.up();
    b.run(&["sync", "wait"]);
    assert_eq!(b.json(&["work", "show", "row"])["title"], "Last words");
}

#[test]
fn a_copy_that_leaves_does_not_take_the_account_with_it() {
    let world = world();
    let relay = world.relay();
    let (a, copy) = (world.founder("a", &relay), world.machine("copy"));
    a.stop();
    copy_folder(&a.home(), &copy.home());

    copy.run(&["account", "leave", "--yes"]);

    a.run(&["sync", "wait"]);
    assert_eq!(a.json(&["devices", "list"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_deleted_account_stays_deleted_and_every_machine_keeps_its_data() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    a.run(&["work", "start", "Kept", "--id", "row"]);
    sync(&[&a, &b]);

    a.run(&["account", "delete", "--yes"]);

    until("b learns of it", || {
        b.status()["problem"].as_str().is_some_and(|problem| problem.contains("deleted"))
    });
    b.run(&["account", "leave", "--yes"]);
    [a, b].iter().for_each(|machine| _ = machine.run(&["work", "show", "row"]));
}

#[test]
fn names_are_unique_and_stand_for_ids() {
    let world = world();
    let [a, b] = world.account(&world.relay(), ["a", "b"]);
    assert!(a.fail(&["devices", "rename", "b", "A"]).contains("another device is called"));
    assert!(a.fail(&["devices", "rename", "b", " "]).contains("empty"));
    assert!(a.fail(&["devices", "rename", "nobody", "x"]).contains("no device is called"));
    assert_eq!(
        a.json(&["devices", "rename", &b.id()[..12], "desk\x1b[2J\ntop"])["name"],
        "desk\u{fffd}[2J top"
    );
}
