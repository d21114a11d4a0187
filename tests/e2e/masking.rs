//! Secrets in the text of rows and notifications.

use belfry_tests::harness::{Machine, files_holding, sync};
use serde_json::{Value, json};

use crate::{
    notifications::{Account, logged},
    work::{row_in, running, show},
    world,
};

#[test]
fn a_secret_in_any_text_stays_off_the_disk_and_the_other_machines() {
    let Account { machines: [a, b], .. } = &Account::new(["a", "b"]);
    store(a, "SHOP_KEY", VALUE);
    let token = format!("ghp_{}", "Tk9".repeat(12));
    let both = &format!("{VALUE} {token}");
    // Each is long enough for the cut to fall inside the secret.
    let cut_at = |graphemes: usize| format!("{} {VALUE}", "x".repeat(graphemes - 12));

    a.run(&["run", "--id", "run", "--", "echo", both]);
    a.run(&["work", "start", &cut_at(120), "--id", "lead", "--lane", VALUE]);
    a.run(&["work", "note", &cut_at(200), "--id", "lead"]);
    a.run(&["work", "ask", both, "--option", both, "--id", "lead"]);
    a.run(&["work", "start", "Child", "--id", "child", "--parent", "lead", "--type", "subagent"]);
    a.run(&["work", "update", "--title", both, "--id", "child"]);
    a.run(&["work", "fail", both, "--id", "child"]);
    a.run(&["notify", both, "--body", both, "--url", &format!("https://example.org/?key={VALUE}")]);
    a.run(&["usage", "record", "1", "--lane", VALUE]);
    a.fail(&["secrets", "request", "OTHER", "--reason", both, "--timeout", "1ms"]);
    hook(a, "UserPromptSubmit", json!({ "prompt": cut_at(120) }));
    hook(a, "Stop", json!({ "last_assistant_message": cut_at(1000) }));
    a.stop();
    for command in [cut_at(196), cut_at(200), format!("deploy {both}")] {
        hook(a, "PermissionRequest", json!({ "tool_name": "Bash", "tool_input": { "command": command } }));
    }
    a.up();

    logged(b, "[secret SHOP_KEY] [GitHub token]", "accepted");
    sync(&[a, b]);
    assert_eq!(show(b, "run")["title"], "echo [secret SHOP_KEY] [GitHub token]");
    assert_eq!(show(b, "chat")["asks"][2]["detail"], "deploy [secret SHOP_KEY] [GitHub token]");
    for (machine, start) in [(a, &VALUE[..6]), (a, &token[..8]), (b, &VALUE[..6]), (b, &token[..8])] {
        assert!(!machine.run(&["export"]).contains(start), "{start} is in {}'s export", machine.name());
        assert_eq!(files_holding(&machine.home(), start), [] as [std::path::PathBuf; 0]);
    }
}

#[test]
fn the_mask_follows_every_change_of_a_secret() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    b.run(&["work", "start", "A row", "--id", "row"]);
    let noted = |text: &str| b.json(&["work", "note", text, "--id", "row"])["note"].take();
    assert_eq!(noted("first-value"), "first-value");

    store(&a, "SHARED", "first-value");
    a.run(&["secrets", "share", "SHARED", "--all"]);
    sync(&[&a, &b]);
    b.run(&["secrets", "pull"]);
    assert_eq!(noted("first-value"), "[secret SHARED]");
    store(&a, "SHARED", "second-value");
    sync(&[&a, &b]);
    assert_eq!(noted("second-value"), "[secret SHARED]");

    b.rpc()
        .call("secrets.set", json!({ "name": "OWN", "project": "example.com/other", "value": "own-value" }));
    assert_eq!(noted("own-value"), "[secret OWN]");
}

#[test]
fn the_asker_gets_its_own_option_and_a_typed_answer_as_they_were() {
    let a = running();
    store(&a, "SHOP_KEY", VALUE);
    a.run(&["work", "start", "A row", "--id", "row"]);
    let keys = ["1", "2"].map(|digit| format!("sk_live_{}", digit.repeat(24)));
    for (answer, expected) in [("[Stripe key] (2)", &*keys[1]), (VALUE, VALUE)] {
        let mut asking = a.spawn(&[
            "work", "ask", "Which?", "--option", &keys[0], "--option", &keys[1], "--wait", "--id", "row",
        ]);
        let row = row_in(&a, "row", "needs_you");
        assert_eq!(row["asks"][0]["options"], json!(["[Stripe key]", "[Stripe key] (2)"]));
        a.run(&["work", "answer", answer, "--id", "row"]);
        assert_eq!(asking.line(), expected);
    }
    assert_eq!(show(&a, "row")["answers"][0]["text"], "[secret SHOP_KEY]");
}

#[test]
fn an_answer_is_masked_on_machines_that_lack_its_secret() {
    let world = world();
    let relay = world.relay();
    let [a, b] = &world.account(&relay, ["a", "b"]);
    store(a, "SHOP_KEY", VALUE);
    let typed = &format!("it is {VALUE}");
    for (id, asker, answerer) in [("one", b, a), ("two", a, b)] {
        asker.run(&["work", "start", "A row", "--id", id]);
        let mut asking = asker.spawn(&["work", "ask", "Which?", "--wait", "--id", id]);
        row_in(asker, id, "needs_you");
        sync(&[a, b]);
        answerer.run(&["work", "answer", typed, "--id", id]);
        assert_eq!(&asking.line(), typed);
        sync(&[a, b]);
        for machine in [a, b] {
            assert_eq!(show(machine, id)["answers"][0]["text"], "it is [secret SHOP_KEY]");
            assert!(!machine.run(&["export"]).contains(VALUE), "it is in {}'s export", machine.name());
        }
    }
}

#[test]
fn masking_a_collected_answer_does_not_resume_its_row() {
    let a = running();
    store(&a, "SHOP_KEY", VALUE);
    a.run(&["work", "start", "A row", "--id", "row"]);
    a.run(&["work", "ask", "Which?", "--ask", "key", "--id", "row"]);
    a.run(&["work", "answer", VALUE, "--id", "row"]);
    a.run(&["work", "done", "--id", "row"]);
    assert_eq!(show(&a, "row")["answers"][0]["text"], VALUE);
    let collect = || a.run(&["work", "ask", "Which?", "--ask", "key", "--wait", "--id", "row"]);
    assert_eq!(collect().trim(), VALUE);
    assert_eq!(show(&a, "row")["phase"], "done");
    assert_eq!(collect().trim(), "[secret SHOP_KEY]");
}

#[test]
fn an_agent_gets_the_option_that_it_offered() {
    let a = running();
    store(&a, "SHOP_KEY", VALUE);
    let question = json!({ "question": format!("Use {VALUE}?"), "options": [{ "label": VALUE }] });
    let request = json!({ "tool_name": "AskUserQuestion", "tool_input": { "questions": [question] } });
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| hook(&a, "PermissionRequest", request));
        let option = row_in(&a, "chat", "needs_you")["asks"][0]["options"][0].take();
        a.run(&["work", "answer", option.as_str().unwrap(), "--id", "chat"]);
        assert_eq!(option, "[secret SHOP_KEY]");
        let reply: Value = serde_json::from_slice(&asking.join().unwrap()).unwrap();
        let answers = &reply["hookSpecificOutput"]["decision"]["updatedInput"]["answers"];
        assert_eq!(answers, &json!({ format!("Use {VALUE}?"): VALUE }));
    });
}

const VALUE: &str = "Zq7-planted-4f8a2c9e1b";

fn store(machine: &Machine, name: &str, value: &str) {
    assert!(machine.feed(&["secrets", "set", name, "--stdin"], value.as_bytes()).status.success());
}

/// Runs Claude Code's hook to its end, and returns what it printed.
fn hook(machine: &Machine, event: &str, mut fields: Value) -> Vec<u8> {
    (fields["hook_event_name"], fields["session_id"]) = (event.into(), "chat".into());
    machine.feed(&["hook", "claude"], fields.to_string().as_bytes()).stdout
}
