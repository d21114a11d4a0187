//! Pushes from the machine that asks to the phone that decrypts.

use std::process::Command;

use belfry_sync_proto::Blob;
use belfry_tests::{
    harness::{Machine, files_holding, sync, until},
    phone::Phone,
    providers::{Answer, Received},
};
use serde_json::{Value, json};

use crate::notifications::{Account, ask, logged};

#[test]
#[ignore = "needs node"]
fn a_question_on_one_machine_rings_the_phone_and_is_answered_on_another() {
    let Account { providers, relay, machines: [a, b] } = &mut Account::without_routes(["a", "b"]);
    let mut phone = registered(a, "iPhone", apns("c0ffee0ddba115"));
    sync(&[a, b]);

    b.run(&["work", "start", "MARKER release", "--id", "MARKER-row"]);
    b.run(&["work", "note", "MARKER note", "--id", "MARKER-row"]);
    let mut waiting = b.spawn(&["work", "ask", "Deploy to production?", "--wait", "--id", "MARKER-row"]);

    let push = providers.wait_for(0);
    let alert = read(&mut phone, &push);
    assert_eq!((push.status, &alert["body"]), (200, &json!("Deploy to production?")));
    assert_eq!((&alert["title"], &alert["workId"]), (&json!("MARKER release · b"), &json!("MARKER-row")));
    assert_eq!((&alert["category"], &push.json()["aps"]["badge"]), (&json!("question"), &json!(1)));
    sync(&[b, a]);
    assert_eq!(a.json(&["work", "show", "MARKER-row"])["phase"], "needs_you");

    logged(a, "MARKER release", "accepted");
    phone.call("push.received", json!({ "key": alert["key"] })).unwrap();
    logged(a, "MARKER release", "received");
    let devices = a.json(&["devices", "list"]);
    assert!(devices[2]["lastReceivedAt"].is_string() && devices[2]["registeredAt"].is_string(), "{devices}");

    a.run(&["work", "answer", "MARKER yes", "--id", "MARKER-row"]);
    assert_eq!(waiting.line(), "MARKER yes");
    assert!(waiting.wait().success());
    sync(&[a, b]);
    assert_eq!(providers.count(), 1);

    let (request, stored) =
        (format!("{push:?}"), ["MARKER", "Deploy to"].map(|it| files_holding(&relay.data(), it)));
    let log = relay.stop();
    for marker in ["MARKER", "Deploy to"] {
        assert!(!request.contains(marker) && !log.contains(marker), "{marker} leaked");
    }
    assert!(stored.iter().all(Vec::is_empty), "{stored:?}");
    assert!(!log.contains("c0ffee0ddba11"));
}

#[test]
#[ignore = "needs node"]
fn any_text_reaches_both_kinds_of_phone_and_hidden_previews_hide_it() {
    let Account { providers, machines: [laptop], .. } = &Account::without_routes(["laptop"]);
    let [mut native, mut web] = ["native", "web"].map(|name| paired(laptop, name));
    native.register(apns("0a")).unwrap();
    web.register(json!({ "webPush": { "endpoint": providers.url("web/sub") } })).unwrap();
    let mut both = |round: usize| {
        let mut pushes = [2 * round, 2 * round + 1].map(|index| providers.wait_for(index));
        pushes.sort_by_key(|push| push.status);
        assert_eq!(pushes.each_ref().map(|push| push.status), [200, 201]);
        [read(&mut native, &pushes[0]), read(&mut web, &pushes[1])]
    };

    let family = "\"👨‍👩‍👧";
    laptop.run(&["notify", &family.repeat(50), "--body", &family.repeat(5000)]);
    for alert in both(0) {
        let body = alert["body"].as_str().unwrap().strip_suffix('…').unwrap().trim_end_matches('"');
        assert!(body.len() > 800 && body.replace(family, "").is_empty(), "{body}");
    }

    laptop.run(&["settings", "set", "notifications.previews", "off"]);
    ask(laptop, "private");
    for alert in both(1) {
        let shown = ["title", "body", "category"].map(|field| &alert[field]);
        assert_eq!(json!(shown), json!(["Belfry", "An agent needs your answer.", "notice"]));
    }
}

#[test]
#[ignore = "needs node"]
fn the_lock_screen_offers_allow_only_for_what_it_shows_whole() {
    let Account { providers, machines: [laptop], .. } = &Account::without_routes(["laptop"]);
    let mut phone = registered(laptop, "iPhone", apns("0a"));
    laptop.run(&["away", "on"]);
    let requests = [
        ("Bash", json!({ "command": "cargo test" }), "approval"),
        ("Bash", json!({ "command": format!("echo {}; rm -r src", "a".repeat(200)) }), "notice"),
        ("Bash", json!({ "command": "echo done\nrm -r src" }), "notice"),
        ("Edit", json!({ "file_path": "main.rs", "old_string": "old", "new_string": "new" }), "notice"),
    ];
    for (index, (tool, input, category)) in requests.into_iter().enumerate() {
        let request = json!({
            "hook_event_name": "PermissionRequest", "session_id": "chat", "tool_name": tool, "tool_input": input,
        });
        let alert = std::thread::scope(|scope| {
            scope.spawn(|| laptop.feed(&["hook", "claude"], request.to_string().as_bytes()));
            let alert = read(&mut phone, &providers.wait_for(index));
            // The row shows all of it, so it can be answered there.
            laptop.run(&["work", "answer", "allow", "--id", "chat"]);
            alert
        });
        assert_eq!(alert["category"], category, "{input}");
    }
}

#[test]
#[ignore = "needs node"]
fn a_token_is_dropped_only_on_a_410_that_follows_its_registration() {
    let Account { providers, machines: [laptop], .. } = &Account::without_routes(["laptop"]);
    let mut phone = paired(laptop, "iPhone");
    assert!(laptop.run(&["status"]).contains("iPhone: the phone has not registered"));
    ask(laptop, "too early");
    logged(laptop, "too early", "suppressed");
    assert!(phone.register(json!({ "apns": { "token": "../x", "sandbox": false } })).is_err());
    phone.register(apns("0a")).unwrap();

    let dead_since = |time: i64| Answer::json(410, json!({ "reason": "Unregistered", "timestamp": time }));
    let now = jiff::Timestamp::now().as_millisecond() + 1;
    providers
        .script("0a", [Answer::reason(400, "BadDeviceToken"), dead_since(now - 600_000), dead_since(now)]);
    for (title, words) in [("wrong", "400 BadDeviceToken"), ("old news", "410"), ("dead", "410 Unregistered")]
    {
        ask(laptop, title);
        assert!(logged(laptop, title, "failed")["reason"].as_str().unwrap().contains(words));
    }
    ask(laptop, "unsent");
    assert!(logged(laptop, "unsent", "suppressed")["reason"].as_str().unwrap().contains("dead"));
    assert!(laptop.run(&["status"]).contains("iPhone: its route is dead"));

    phone.register(apns("0a")).unwrap();
    ask(laptop, "revived");
    logged(laptop, "revived", "accepted");
}

#[test]
#[ignore = "needs node"]
fn a_phone_paired_twice_rings_once_and_a_removed_one_never() {
    let Account { providers, machines: [laptop], .. } = &Account::without_routes(["laptop"]);
    let (_first, mut second) =
        (registered(laptop, "first", apns("0a")), registered(laptop, "second", apns("0a")));
    ask(laptop, "once");
    let key = logged(laptop, "once", "accepted")["key"].clone();
    let questions =
        || providers.received().into_iter().filter(|push| push.json()["aps"]["category"] == "question");
    let pushes: Vec<_> = questions().collect();
    assert_eq!((pushes.len(), &read(&mut second, &pushes[0])["key"]), (1, &key));

    laptop.run(&["away", "off"]);
    laptop.run(&["settings", "set", "notifications.hold", "600"]);
    ask(laptop, "held");
    logged(laptop, "held", "held");
    laptop.run(&["devices", "remove", "second", "--yes"]);
    assert_eq!(logged(laptop, "held", "cancelled")["reason"], "the route was removed");
    until("its route is gone", || !laptop.run(&["push", "list"]).contains("second"));
    assert_eq!(questions().count(), 1);
}

#[test]
#[ignore = "needs openssl"]
fn bark_gets_what_the_command_in_its_documentation_opens() {
    let Account { providers, machines: [laptop], .. } = &Account::without_routes(["laptop"]);
    let added =
        laptop.json(&["push", "add", "bark", &providers.url("bark/F5u42Bd3HyW8KxkUqo2gRA/Body%20Text")]);
    laptop.run(&[
        "notify",
        "Backup done",
        "--body",
        &"語".repeat(2000),
        "--url",
        "https://example.org/report",
    ]);

    let push = providers.wait_for(0);
    let (form, file) = (push.form(), laptop.user_home().join("ciphertext"));
    std::fs::write(&file, &form["ciphertext"]).unwrap();
    let [key, iv] =
        [added["key"].as_str().unwrap(), &form["iv"]].map(|it| data_encoding::HEXLOWER.encode(it.as_bytes()));
    let arguments = ["enc", "-d", "-aes-256-cbc", "-a", "-A", "-K", &key, "-iv", &iv, "-in"];
    let opened = Command::new("openssl").args(arguments).arg(file).output().unwrap();

    let shown: Value = serde_json::from_slice(&opened.stdout).unwrap();
    assert_eq!((push.status, &shown["title"]), (200, &json!("Backup done · laptop")));
    assert!(shown["body"].as_str().unwrap().ends_with("語…") && shown["url"] == "https://example.org/report");
}

fn paired(machine: &Machine, name: &str) -> Phone {
    let (mut pair, link) = machine.invite("phone");
    let phone = Phone::pair(&link, name);
    assert!(pair.wait().success());
    sync(&[machine]);
    phone
}

fn registered(machine: &Machine, name: &str, route: Value) -> Phone {
    let mut phone = paired(machine, name);
    phone.register(route).unwrap();
    phone
}

fn apns(token: &str) -> Value {
    json!({ "apns": { "token": token, "sandbox": false } })
}

/// The phone opens the envelope and checks the machine's signature.
fn read(phone: &mut Phone, push: &Received) -> Value {
    let envelope = push.json().get("envelope").cloned().unwrap_or_else(|| json!(Blob(push.body.clone())));
    phone.decrypt(envelope.as_str().unwrap()).unwrap()
}
