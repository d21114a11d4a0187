//! Rows, through the commands that people and scripts use.

use std::{fs, os::unix::process::ExitStatusExt, sync::Arc};

use belfry_tests::harness::{Machine, eventually, sync, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world;

#[test]
fn a_question_on_one_machine_is_answered_from_another() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    b.run(&["work", "start", "Release", "--id", "release"]);
    let mut asking = b.spawn(&["work", "ask", "Deploy?", "--option", "yes", "--wait", "--id", "release"]);

    let row = row_in(&a, "release", "needs_you");
    assert_eq!((&row["machine"], &row["asks"][0]["options"]), (&json!("b"), &json!(["yes"])));
    until("the question is in the inbox", || unread(&a) == ["interventionRequired"]);
    a.run(&["work", "answer", "yes", "--id", "release"]);
    assert_eq!(asking.line(), "yes");
    until("a learns of the delivery", || show(&a, "release")["answers"][0]["state"] == "delivered");
    assert_eq!((&show(&a, "release")["phase"], unread(&a).len()), (&json!("working"), 0));
    assert!(a.fail(&["work", "answer", "no", "--id", "release"]).contains("too late"));
}

#[test]
fn the_board_can_show_one_machines_rows() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    for (machine, id) in [(&a, "first"), (&b, "second"), (&b, "snoozed"), (&a, "last")] {
        machine.run(&["work", "start", "A row", "--id", id]);
    }
    b.run(&["work", "snooze", "1h", "--id", "snoozed"]);
    sync(&[&a, &b]);

    assert_eq!(ids(&a, &["--machine", "a"]), ["last", "first"]);
    assert_eq!(ids(&a, &["--machine", "b"]), ["second", "snoozed"]);
    assert_eq!(ids(&a, &["--machine", "b", "--limit", "1"]), ["second"]);
}

#[test]
fn an_answer_waits_for_a_machine_that_is_asleep() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    b.run(&["work", "start", "Release", "--id", "release"]);
    let mut asking = b.spawn(&["work", "ask", "Deploy?", "--wait", "--id", "release"]);
    row_in(&a, "release", "needs_you");
    b.stop();
    until("a sees that b is gone", || show(&a, "release")["staleLabel"] == "b is offline");

    assert_eq!(a.run(&["work", "answer", "yes", "--id", "release"]), "Waiting for b.\n");
    sync(&[&a]);
    a.stop();
    b.up();
    assert_eq!(asking.line(), "yes");
}

#[test]
fn a_wait_that_timed_out_can_be_resumed() {
    let a = started("row");
    let ask = ["work", "ask", "Deploy?", "--wait", "--timeout", "1ms", "--id", "row"];
    assert!(a.fail(&ask).contains("stays open") && a.fail(&ask).contains("stays open"));
    let asks = show(&a, "row")["asks"].take();
    assert_eq!(asks.as_array().unwrap().len(), 1);
    let id = asks[0]["id"].as_str().unwrap();
    assert_eq!(a.run(&["work", "answer", "yes", "--ask", id]), "Saved on the row.\n");
    assert_eq!(a.run(&[&ask[..], &["--ask", id]].concat()), "yes\n");
}

#[test]
fn an_agent_reports_on_its_own_row_but_decides_nothing() {
    let mut a = world().machine("a");
    a.env.push(("ADE_CHAT_SESSION_ID".into(), "chat-1".into()));
    assert_eq!(a.json(&["chat", "note", "CI green"])["phase"], "working");
    a.run(&["chat", "ask", "Merge?"]);
    for decision in [&["work", "settle"][..], &["work", "settle", "--done"], &["work", "answer", "yes"]] {
        assert!(a.fail(decision).contains("counts as an agent"));
    }
    a.env.clear();
    assert_eq!(a.json(&["work", "settle", "chat-1"])["phase"], "settled");
    assert_eq!((ids(&a, &[]).len(), ids(&a, &["--all"]).len(), unread(&a).len()), (0, 1, 0));
    assert_eq!(a.json(&["work", "ask", "Really?", "--id", "chat-1"])["phase"], "needs_you");
}

#[test]
fn the_board_puts_what_needs_you_first() {
    let a = running();
    let mut rpc = a.rpc();
    let rows = ["asking", "dozing", "failed", "working", "done", "snoozed"];
    rpc.pipeline("work.start", rows.map(|id| json!({ "id": id, "title": "\u{1b}[2Jwiped\nline" })));
    rpc.pipeline(
        "work.ask",
        ["dozing", "asking"].map(|id| json!({ "id": id, "text": "\u{1b}]0;Well?\u{7}" })),
    );
    rpc.call("work.fail", json!({ "id": "failed" }));
    rpc.call("work.done", json!({ "id": "done" }));
    rpc.call("work.snooze", json!({ "id": "dozing", "seconds": 0.001 }));
    a.run(&["work", "snooze", "2h", "--id", "snoozed"]);

    assert_eq!(ids(&a, &[]), rows);
    assert_eq!(ids(&a, &["--limit", "3", "--machine", "a"]), rows[..3]);
    assert_eq!(ids(&a, &["--phase", "snoozed"]), ["snoozed"]);
    let table = a.run(&["work", "list"]);
    assert_eq!(table.lines().count(), 1 + rows.len());
    assert!(!(table + &a.run(&["work", "show", "asking"])).contains(['\u{1b}', '\u{7}']));

    let mut live = a.spawn(&["work", "list", "--watch", "--json", "--phase", "done"]);
    assert_eq!(live.json()[0]["id"], "done");
    assert_eq!(a.json(&["work", "settle", "--done"])["settled"], 1);
    assert_eq!(live.json(), json!([]));
    let mut watch = a.rpc().watch();
    a.run(&["work", "delete", "done"]);
    assert_eq!(watch.changed(|change| change["kind"] == "work")["value"], Value::Null);
}

#[test]
fn a_merge_settles_the_lane_but_for_open_questions() {
    let a = world().machine("a");
    let git = a.user_home().join(".git");
    fs::create_dir(&git).unwrap();
    fs::write(git.join("HEAD"), "ref: refs/heads/fix\n").unwrap();
    fs::write(git.join("config"), "[remote \"origin\"]\n url = https://me:token@example.com/acme/shop.git\n")
        .unwrap();
    let row = a.json(&["work", "start", "Fix", "--id", "merged"]);
    assert_eq!((&row["project"], &row["lane"]), (&json!("example.com/acme/shop"), &json!("fix")));
    a.run(&["work", "start", "Other", "--id", "other", "--lane", "docs"]);
    a.run(&["work", "start", "Fix too", "--id", "asking"]);
    a.run(&["work", "ask", "And now?", "--id", "asking"]);

    assert_eq!(a.json(&["work", "merged", "--project", "example.com/acme/site"])["settled"], 0);
    assert_eq!(a.json(&["work", "merged"])["settled"], 1);
    assert_eq!(ids(&a, &[]), ["asking", "other"]);
}

#[test]
fn a_subagent_wakes_its_parent_and_a_peer_leaves_a_note() {
    let a = running();
    a.run(&["work", "start", "Lead", "--id", "lead"]);
    let untyped = a.feed(&["work", "start", "Child", "--parent", "lead"], b"");
    assert!(
        untyped.status.code() == Some(2) && String::from_utf8_lossy(&untyped.stderr).contains("`peer` if")
    );
    let child = |kind| a.run(&["run", "--title", "Tests", "--parent", "lead", "--type", kind, "--", "true"]);

    child("peer");
    let lead = show(&a, "lead");
    assert_eq!((&lead["note"], &lead["childReport"]), (&json!("Peer finished: Tests"), &Value::Null));
    let mut waiting = a.spawn(&["work", "wait", "lead", "--json"]);
    // Nothing shows when the wait has begun, so subagents end until one is heard.
    until("the wait ends", || child("subagent").is_empty() && !waiting.is_running());
    let lead = &waiting.json()[0];
    assert_eq!((&lead["phase"], &lead["childReport"]["title"]), (&json!("working"), &json!("Tests")));
    assert_eq!(unread(&a).len(), 0);
}

#[test]
fn a_deleted_child_takes_its_own_report_with_it() {
    let a = started("lead");
    let end = |id, kind| {
        a.run(&["work", "start", "Tests", "--id", id, "--parent", "lead", "--type", kind]);
        a.run(&["work", "done", "--id", id]);
    };
    let without = |id| {
        a.run(&["work", "delete", "--id", id]);
        let lead = show(&a, "lead");
        json!([lead["note"], lead["childReport"]["id"]])
    };
    for (id, kind) in [("p1", "peer"), ("p2", "peer"), ("s1", "subagent"), ("s2", "subagent")] {
        end(id, kind);
    }
    assert_eq!(without("p1"), json!(["Peer finished: Tests", "s2"]));
    assert_eq!(without("s1"), json!(["Peer finished: Tests", "s2"]));
    a.run(&["work", "update", "--title", "Renamed", "--id", "p2"]);
    assert_eq!(without("p2"), json!([null, "s2"]));
    assert_eq!(without("s2"), json!([null, null]));

    end("p3", "peer");
    a.run(&["work", "note", "Its own", "--id", "lead"]);
    assert_eq!(without("p3"), json!(["Its own", null]));
}

#[test]
fn a_removed_devices_saved_answer_is_shown_but_not_collected() {
    let world = world();
    let relay = world.relay();
    let [a, b] = &world.account(&relay, ["a", "b"]);
    a.run(&["work", "start", "A row", "--id", "row"]);
    a.run(&["work", "ask", "Which?", "--ask", "key", "--id", "row"]);
    sync(&[a, b]);
    b.run(&["work", "answer", "This", "--id", "row"]);
    sync(&[a, b]);
    a.run(&["devices", "remove", "b", "--yes"]);
    assert_eq!(show(a, "row")["answers"][0]["state"], "saved");

    a.fail(&["work", "ask", "Which?", "--ask", "key", "--wait", "--timeout", "200ms", "--id", "row"]);
    let row = show(a, "row");
    assert_eq!((&row["phase"], &row["answers"]), (&json!("needs_you"), &json!([])));
}

#[test]
fn waits_for_all_rows_or_any() {
    let a = started("one");
    a.run(&["work", "start", "Two", "--id", "two"]);
    let mut all = a.spawn(&["work", "wait", "one", "two", "--for", "terminal", "--json"]);
    a.run(&["work", "done", "one"]);
    assert!(a.fail(&["work", "wait", "one", "two", "--timeout", "1ms"]).contains("timed out"));
    assert_eq!(a.json(&["work", "wait", "one", "two", "--any", "--for", "active"])[0]["id"], "two");
    a.run(&["work", "fail", "--id", "two"]);
    assert_eq!(all.json()[1]["phase"], "failed");
}

#[test]
fn run_passes_on_input_output_and_status() {
    let a = world().machine("a");
    let script = "cat; \"$0\" work note Halfway; exit 3";
    let belfry = env!("CARGO_BIN_EXE_belfry");
    let output = a.feed(&["run", "--id", "bad", "--", "sh", "-c", script, belfry], b"typed");
    assert_eq!((output.status.code(), &*output.stdout), (Some(3), &b"typed"[..]));
    let row = show(&a, "bad");
    assert_eq!([&row["phase"], &row["note"], &row["reason"]], ["failed", "Halfway", "Exited with status 3"]);
    assert_eq!(unread(&a), ["missionFailed"]);

    assert_eq!(a.run(&["run", "--id", "good", "echo", "--json"]), "--json\n");
    assert_eq!([&show(&a, "good")["phase"], &show(&a, "good")["title"]], ["done", "echo --json"]);
    assert_eq!(a.feed(&["run", "--", "no-such-program"], b"").status.code(), Some(127));
}

#[test]
fn run_passes_on_signals() {
    // In a background job SIGINT is ignored, and children inherit that unless this process handles it.
    signal_hook::flag::register_conditional_default(Signal::INT.as_raw(), Arc::new(true.into())).unwrap();
    let a = running();
    for (signal, code, died_of) in [(Signal::TERM, Some(143), None), (Signal::INT, None, Some(2))] {
        let script = "\"$0\" work note Ready --json; exec sleep 100";
        let mut run =
            a.spawn(&["run", "--id", "row", "--", "sh", "-c", script, env!("CARGO_BIN_EXE_belfry")]);
        run.line();
        run.signal(signal);
        let status = run.wait();
        assert_eq!((status.code(), status.signal()), (code, died_of));
        assert!(show(&a, "row")["reason"].as_str().unwrap().starts_with("Killed by SIG"));
    }
}

#[test]
fn a_row_does_not_outlive_its_process() {
    let a = running();
    // The command ends by itself once its parent has gone.
    let orphan = |id| {
        let mut run = a.spawn(&[
            "run",
            "--id",
            id,
            "--",
            "sh",
            "-c",
            "while echo; do kill -0 $PPID || exit; sleep 0.1; done",
        ]);
        run.line();
        run
    };
    let (watched, unwatched) = (orphan("watched"), orphan("unwatched"));
    drop(watched);
    assert_eq!(row_in(&a, "watched", "failed")["staleLabel"], "Process died");
    a.stop();
    drop(unwatched);
    assert_eq!(a.json(&["work", "wait", "unwatched", "--timeout", "80s"])[0]["phase"], "failed");
}

pub(crate) fn running() -> Machine {
    let a = world().machine("a");
    a.up();
    a
}

pub(crate) fn show(machine: &Machine, id: &str) -> Value {
    machine.json(&["work", "show", id])
}

#[track_caller]
pub(crate) fn row_in(machine: &Machine, id: &str, phase: &str) -> Value {
    eventually(&format!("{id} is {phase}"), || {
        let rows = machine.json(&["work", "list", "--phase", phase]);
        rows.as_array().unwrap().iter().find(|row| row["id"] == id).cloned()
    })
}

/// The events of the notifications that are still unread.
pub(crate) fn unread(machine: &Machine) -> Vec<String> {
    let inbox = machine.json(&["notifications", "list"]);
    let of_rows = inbox
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["read"] == false && entry["workId"].is_string());
    of_rows.map(|entry| entry["event"].as_str().unwrap().into()).collect()
}

/// A machine with one row and no running node.
fn started(id: &str) -> Machine {
    let a = world().machine("a");
    a.run(&["work", "start", "A row", "--id", id]);
    a
}

fn ids(machine: &Machine, flags: &[&str]) -> Vec<String> {
    let rows = machine.json(&[&["work", "list"], flags].concat());
    rows.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().into()).collect()
}
