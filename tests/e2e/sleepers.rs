//! A machine that was away for a long time.

use belfry_tests::harness::sync;
use serde_json::json;

use crate::world;

#[test]
fn what_ended_while_a_machine_was_away_does_not_come_back() {
    let world = world();
    let settings = world.folder("settings").join("relay.toml");
    std::fs::write(&settings, "[limits]\ncheckpoint_floor_bytes = 4096\n").unwrap();
    let relay = world.relay_with("relay", &["--config", settings.to_str().unwrap()]);
    let (a, b) = (world.founder("a", &relay), world.machine("b"));
    b.join(&a);
    a.run(&["work", "start", "Asking", "--id", "asking"]);
    a.run(&["work", "ask", "Deploy?", "--id", "asking"]);
    a.run(&["work", "start", "Deleted", "--id", "deleted"]);
    a.run(&["actions", "run", "notifications.send", r#"{"id": "old", "title": "News"}"#]);
    sync(&[&a, &b]);

    a.stop();
    a.run(&["work", "answer", "yes", "--id", "asking"]);
    for step in 0..75 {
        a.run(&["work", "ask", &format!("Step {step}?"), "--id", "asking"]);
        a.run(&["work", "answer", "yes", "--id", "asking"]);
        a.run(&["work", "note", &format!("step {step}"), "--id", "deleted"]);
    }
    a.run(&["work", "delete", "--id", "deleted", "--yes"]);
    a.up();
    let mut rpc = a.rpc();
    for _ in 0..13 {
        rpc.call("notifications.read", json!({"all": true}));
        rpc.pipeline("notifications.send", (0..1000).map(|_| json!({"title": "More"})));
        rpc.call("sync.wait", json!({"timeoutMs": 90_000}));
    }
    rpc.call("notifications.read", json!({"all": true}));
    sync(&[&a]);
    a.stop();

    sync(&[&b]);
    let rows = b.json(&["work", "list"]);
    let shown = rows.as_array().unwrap().iter().map(|row| json!([row["id"], row["asks"]]));
    let inbox = b.json(&["actions", "run", "notifications.list", "{}"]);
    let unread = inbox.as_array().unwrap().iter().filter(|notification| notification["read"] == false);
    assert_eq!((Vec::from_iter(shown), unread.count()), (vec![json!(["asking", []])], 0));
    assert_eq!(b.status()["digest"], a.status()["digest"]);
}
