//! The inbox, and when a notification rings. The phone here is an ntfy topic, which needs nothing but Rust.

use belfry_tests::{
    harness::{Machine, Relay, copy_folder, eventually, free_address, sync, until},
    providers::{Answer, Providers},
};
use serde_json::{Value, json};

use crate::{server::get, world};

#[test]
fn the_inbox_works_with_no_node_and_refuses_bad_input() {
    let laptop = world().machine("laptop");
    let sent =
        laptop.json(&["notify", "Backup\x1b[2J done", "--body", "-41 GB", "--url", "https://example.org/r"]);
    laptop.run(&["notify", "Once", "--id", "nightly"]);
    laptop.run(&["notify", "Twice", "--id", "nightly"]);
    laptop.run(&["notify", "Never listed", "--event", "automationCompleted"]);

    assert_eq!(column(&laptop.json(&["notifications", "list"]), "title"), ["Once", "Backup\u{fffd}[2J done"]);
    assert_eq!(
        (&sent["event"], &sent["body"], &sent["read"]),
        (&json!("message"), &json!("-41 GB"), &json!(false))
    );
    laptop.run(&["notifications", "dismiss", &sent["id"].as_str().unwrap()[..6]]);
    assert_eq!(laptop.json(&["notifications", "read", "--all"]), json!({ "changed": 1 }));
    assert_eq!(column(&laptop.json(&["notifications", "list"]), "read"), [true]);
    assert_eq!(column(&laptop.json(&["notifications", "list", "--all"]), "dismissed"), [true, false, true]);

    assert!(laptop.fail(&["notify", " "]).contains("needs a title"));
    assert!(laptop.fail(&["notify", "x", "--url", "javascript:alert(1)"]).contains("https://"));
    assert!(laptop.fail(&["notifications", "read", "zzz"]).contains("no notification `zzz`"));
    assert!(
        laptop.fail(&["push", "add", "ntfy", "https://ntfy.example.org"]).contains("must end in a topic")
    );
    assert!(
        laptop
            .fail(&["push", "add", "bark", "https://bark.example.org/k", "--key", "short"])
            .contains("16, 24 or 32")
    );
    let unknown = laptop.feed(&["notify", "x", "--event", "lunch"], b"");
    assert_eq!(unknown.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&unknown.stderr).contains("missionComplete"));
}

#[test]
fn presence_holds_a_question_and_an_answer_elsewhere_cancels_it() {
    let Account { providers, machines: [laptop, server], .. } = &Account::new(["laptop", "server"]);
    laptop.run(&["settings", "set", "notifications.hold", "600"]);
    laptop.rpc().call("presence.touch", json!({}));
    sync(&[laptop, server]);

    ask(server, "held");
    assert_eq!(logged(laptop, "held", "held")["reason"], "you were just at a machine");
    laptop.run(&["work", "answer", "yes", "--id", "held"]);
    logged(server, "held", "cancelled");
    assert_eq!(inbox(server, "held")["read"], true);

    // Unanswered, it is only late.
    server.run(&["settings", "set", "notifications.hold", "1"]);
    ask(server, "late");
    let key = &logged(server, "late", "accepted")["key"];
    assert_eq!(
        providers.received().iter().map(|push| push.header("x-sequence-id")).collect::<Vec<_>>(),
        [key.as_str()]
    );

    server.run(&["settings", "set", "notifications.hold", "600"]);
    server.run(&["away", "on"]);
    ask(server, "away");
    logged(server, "away", "accepted");
}

#[test]
fn deleting_a_row_takes_its_notifications_and_pushes_and_calls_off_one_that_waits() {
    let (world, providers, metrics) = (world(), Providers::start(), free_address().to_string());
    let config = providers.config_file();
    let pushing = std::fs::read_to_string(&config).unwrap();
    std::fs::write(&config, format!("metrics_listen = '{metrics}'\n{pushing}")).unwrap();
    let relay = world.relay_with("relay", &["--config", config.to_str().unwrap()]);
    let [laptop, server] = &world.account(&relay, ["laptop", "server"]);
    server.run(&["push", "add", "ntfy", &providers.url("ntfy/topic")]);
    for title in ["kept", "doomed"] {
        ask(server, title);
        logged(laptop, title, "accepted");
    }
    laptop.run(&["settings", "set", "notifications.hold", "600"]);
    laptop.run(&["work", "answer", "yes", "--id", "doomed"]);
    laptop.run(&["work", "fail", "--id", "doomed"]);
    logged(server, "doomed", "held");

    server.run(&["work", "delete", "doomed"]);

    until("the relay drops the push", || get(&metrics, "/metrics").contains(r#"{verdict="cancelled"} 1"#));
    sync(&[server, laptop]);
    for machine in [laptop, server] {
        assert!(!machine.run(&["export"]).contains("doomed"));
        assert_eq!(inbox(machine, "kept")["id"], logged(machine, "kept", "accepted")["notificationId"]);
    }
}

#[test]
fn every_push_that_is_not_sent_has_its_reason() {
    let Account { providers, machines: [laptop], .. } = &Account::new(["laptop"]);
    let reason = |title: &str| logged(laptop, title, "suppressed")["reason"].as_str().unwrap().to_owned();
    let set = |key: &str, value: &str| laptop.run(&["settings", "set", key, value]);

    laptop.run(&["notify", "never", "--event", "budgetWarning"]);
    assert!(reason("never").contains("switched off in the settings"));
    laptop.run(&["push", "set", "ntfy", "missionFailed", "off"]);
    laptop.run(&["notify", "spared", "--event", "missionFailed"]);
    assert!(reason("spared").contains("for this phone"));
    assert!(laptop.fail(&["push", "set", "ntfy", "interventionRequired", "off"]).contains("fixed"));

    laptop.run(&["work", "start", "row", "--id", "row"]);
    laptop.run(&["work", "mute", "--id", "row"]);
    laptop.run(&["work", "ask", "Go on?", "--id", "row"]);
    assert!(reason("row").contains("row is muted"));
    laptop.run(&["settings", "set", "notifications.muted", "on", "--machine", "laptop"]);
    laptop.run(&["notify", "machine"]);
    assert!(reason("machine").contains("machine is muted"));
    laptop.run(&["settings", "unset", "notifications.muted", "--machine", "laptop"]);

    laptop.save(".git/HEAD", "ref: refs/heads/main\n");
    laptop.run(&["settings", "set", "notifications.muted", "on", "--project"]);
    laptop.run(&["notify", "project"]);
    assert!(reason("project").contains("project or machine is muted"));
    laptop.run(&["settings", "unset", "notifications.muted", "--project"]);

    let tokyo = jiff::Timestamp::now().in_tz("Asia/Tokyo").unwrap().time();
    let [from, until] =
        [-1, 1].map(|hours| (tokyo + jiff::SignedDuration::from_hours(hours)).strftime("%R").to_string());
    set("general.timeZone", "Asia/Tokyo");
    set("notifications.quietFrom", &from);
    set("notifications.quietUntil", &until);
    laptop.run(&["notify", "night"]);
    assert!(reason("night").contains("quiet hours"));
    ask(laptop, "question at night");
    assert_eq!(providers.wait_for(0).header("x-priority"), Some("low"));

    assert_eq!(laptop.json(&["push", "test"])[0]["state"], "accepted");
    assert_eq!(providers.wait_for(1).header("x-priority"), Some("default"));
    assert_eq!(providers.count(), 2);
}

#[test]
fn a_storm_is_coalesced_and_no_question_is() {
    let Account { providers, machines: [laptop], .. } = &Account::new(["laptop"]);
    let mut rpc = laptop.rpc();
    rpc.pipeline("notifications.send", (0..50).map(|number| json!({ "title": format!("step {number}") })));
    rpc.call("work.start", json!({ "id": "row", "title": "row" }));
    rpc.pipeline(
        "work.ask",
        (0..40).map(|number| json!({ "id": "row", "text": format!("Question {number}?") })),
    );

    let count = |log: &Value, state: &str| column(log, "state").iter().filter(|it| **it == state).count();
    let log = eventually("the pushes are out", || {
        Some(laptop.json(&["push", "log"])).filter(|log| count(log, "accepted") >= 46)
    });
    assert_eq!(count(&log, "suppressed"), 43);
    assert_eq!(
        providers.received().iter().filter(|push| push.header("x-priority") == Some("high")).count(),
        40
    );
    assert_eq!(laptop.json(&["notifications", "list"]).as_array().unwrap().len(), 90);
}

#[test]
fn catching_up_rings_once_for_what_is_open_and_never_for_what_is_over() {
    let Account { providers, machines: [laptop, server], .. } = &Account::new(["laptop", "server"]);
    server.stop();
    server.run(&["away", "on"]);
    ask(server, "over");
    server.run(&["work", "answer", "yes", "--id", "over"]);
    ask(server, "open");
    let backup = server.user_home().join("backup");
    copy_folder(&server.home(), &backup);

    server.up();
    logged(laptop, "open", "accepted");
    assert_eq!(logged(laptop, "over", "suppressed")["reason"], "it was already read or answered");
    // A restored machine has not heard that it sent the push, and orders it again.
    server.stop();
    std::fs::remove_dir_all(server.home()).unwrap();
    copy_folder(&backup, &server.home());
    server.up();
    sync(&[server]);
    laptop.run(&["notifications", "read", "--all"]);
    sync(&[laptop, server]);
    assert_eq!(inbox(server, "open")["read"], true);
    laptop.run(&["push", "test"]);
    assert_eq!(providers.count(), 2);
}

#[test]
fn the_queue_outlasts_an_outage_and_kill_9_with_the_machine_gone() {
    let Account { providers, relay, machines: [laptop] } = &mut Account::new(["laptop"]);
    providers.set_outage(true);
    ask(laptop, "urgent");
    assert!(logged(laptop, "urgent", "retrying")["reason"].as_str().unwrap().contains("cannot reach"));
    assert!(laptop.run(&["status"]).contains("ntfy: pushes are failing"));

    laptop.kill();
    relay.kill();
    providers.set_outage(false);
    relay.start();

    assert_eq!(providers.wait_for(0).body, "An agent needs your answer.");
    laptop.up();
    logged(laptop, "urgent", "accepted");
    assert_eq!(laptop.status()["warnings"], json!([]));
}

#[test]
fn a_push_that_the_relay_lost_is_sent_again() {
    let Account { providers, relay, machines: [laptop] } = &mut Account::new(["laptop"]);
    providers.set_outage(true);
    ask(laptop, "urgent");
    logged(laptop, "urgent", "retrying");

    relay.kill();
    providers.set_outage(false);
    let other = world().relay_with("other", &["--config", providers.config_file().to_str().unwrap()]);
    laptop.run(&["relay", "use", other.link(), "--yes"]);

    logged(laptop, "urgent", "accepted");
}

#[test]
fn a_test_push_quotes_the_provider_and_an_embedded_relay_trusts_its_owner() {
    let (providers, laptop) = (Providers::start(), world().machine("laptop"));
    let config = laptop.user_home().join("relay.toml");
    std::fs::write(&config, format!("[push]\nextra_roots = {}\n", json!(providers.authority_file())))
        .unwrap();
    laptop.up_with(&["--listen", "127.0.0.1:0", "--config", config.to_str().unwrap()]);
    assert!(laptop.fail(&["push", "test"]).contains("no phone to push to"));
    for _ in 0..2 {
        laptop.run(&["push", "add", "ntfy", &providers.url("ntfy/secret-topic")]);
    }
    providers.script("secret-topic", [Answer::json(403, json!({ "error": "forbidden for secret-topic" }))]);

    let refused = laptop.feed(&["push", "test"], b"");
    assert_eq!(
        String::from_utf8_lossy(&refused.stdout),
        "ntfy: ntfy answered 403 forbidden for secret-topic.\n"
    );
    assert_eq!(refused.status.code(), Some(1));
    assert_eq!(
        laptop.run(&["push", "test", "ntfy"]),
        "ntfy: accepted by the push service. It should ring now.\n"
    );
    assert_eq!(laptop.json(&["notifications", "list"]), json!([]));

    laptop.run(&["push", "remove", "ntfy"]);
    assert_eq!(laptop.json(&["push", "list"]), json!([]));
    assert!(!laptop.stop().contains("secret-topic"));
}

#[test]
fn a_change_of_devices_rings() {
    let Account { machines: [laptop], .. } = &Account::new(["laptop"]);
    world().machine("stranger").join(laptop);
    logged(laptop, "stranger joined the account", "accepted");
    laptop.run(&["devices", "remove", "stranger", "--yes"]);
    logged(laptop, "stranger was removed from the account", "accepted");
}

#[test]
fn a_bad_apns_key_stops_the_relay_at_start() {
    let (providers, host) = (Providers::start(), world().machine("host"));
    let config = providers.config_file();
    std::fs::write(providers.key_file(), "not a key").unwrap();
    let error =
        host.fail(&["relay", "serve", "--listen", "127.0.0.1:0", "--config", config.to_str().unwrap()]);
    assert!(error.contains("AuthKey.p8 is not an APNs key"), "{error}");
}

/// Machines on a relay that pushes to stand-ins.
pub(crate) struct Account<const N: usize> {
    pub(crate) providers: Providers,
    pub(crate) relay: Relay,
    pub(crate) machines: [Machine; N],
}

impl<const N: usize> Account<N> {
    pub(crate) fn without_routes(names: [&str; N]) -> Self {
        let (world, providers) = (world(), Providers::start());
        let relay = world.relay_with("relay", &["--config", providers.config_file().to_str().unwrap()]);
        Self { machines: world.account(&relay, names), providers, relay }
    }

    pub(crate) fn new(names: [&str; N]) -> Self {
        let account = Self::without_routes(names);
        account.machines[0].run(&["notifications", "dismiss", "--all"]);
        account.machines[0].run(&["push", "add", "ntfy", &account.providers.url("ntfy/topic")]);
        sync(&account.machines.each_ref());
        account
    }
}

/// Starts a row of this title and has it ask.
pub(crate) fn ask(machine: &Machine, title: &str) {
    let id = title.replace(' ', "-");
    machine.run(&["work", "start", title, "--id", &id]);
    machine.run(&["work", "ask", "Go on?", "--id", &id]);
}

/// Waits until the push of this title has that state.
#[track_caller]
pub(crate) fn logged(machine: &Machine, title: &str, state: &str) -> Value {
    let is_wanted = |entry: &&Value| entry["title"] == title && entry["state"] == state;
    let find = || machine.json(&["push", "log"]).as_array().unwrap().iter().find(is_wanted).cloned();
    eventually(&format!("`{title}` is {state}"), find)
}

fn inbox(machine: &Machine, title: &str) -> Value {
    let entries = machine.json(&["notifications", "list"]);
    entries.as_array().unwrap().iter().find(|entry| entry["title"] == title).unwrap().clone()
}

fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
