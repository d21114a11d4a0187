//! The hook as agents call it, and its installation.

use std::{
    fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use belfry_node::{Home, HomeLock};
use belfry_tests::harness::{Machine, Process, eventually, files_holding, files_under, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    notifications::Account,
    stalls::signal,
    work::{row_in, running, show, unread},
    world,
};

#[test]
fn a_command_is_approved_and_another_denied_from_a_second_machine() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    report(&b, "claude", event("UserPromptSubmit", json!({ "prompt": "Tidy up" })));
    for (command, answer, decision) in [
        ("touch made.txt", "allow", json!({ "behavior": "allow" })),
        ("rm -r src", "deny: Not that", json!({ "behavior": "deny", "message": "Not that" })),
    ] {
        let hook = Hook::start(&b, "claude", request(command));
        let row = row_in(&a, CHAT, "needs_you");
        assert_eq!([&row["title"], &row["asks"][0]["detail"]], ["Tidy up", command]);
        a.run(&["work", "answer", answer, "--id", CHAT]);
        assert_eq!(hook.decision(), decision);
    }
}

#[test]
fn an_answer_at_the_prompt_releases_the_hook() {
    let a = running();
    let hook = Hook::start(&a, "claude", request("ls"));
    row_in(&a, CHAT, "needs_you");
    report(
        &a,
        "claude",
        event("PostToolUse", json!({ "tool_name": "Bash", "tool_input": { "command": "ls" } })),
    );
    assert_eq!((hook.decision(), unread(&a).len()), (Value::Null, 0));
    assert!(a.fail(&["work", "answer", "deny", "--id", CHAT]).contains("too late"));
}

#[test]
fn several_questions_are_delivered_together_across_a_restart() {
    let a = running();
    let questions = json!({ "questions": [{ "question": "Database?" }, { "question": "Systems?" }] });
    let asked =
        event("PermissionRequest", json!({ "tool_name": "AskUserQuestion", "tool_input": questions }));
    let hook = Hook::start(&a, "claude", asked);
    let first = row_in(&a, CHAT, "needs_you")["asks"][0]["id"].take();
    assert!(a.fail(&["work", "answer", "Postgres", "--id", CHAT]).contains("choose with --ask"));
    a.run(&["work", "answer", "Postgres", "--ask", first.as_str().unwrap()]);
    a.kill();
    a.up();
    a.run(&["work", "answer", "Linux, macOS", "--id", CHAT]);
    assert_eq!(
        hook.decision()["updatedInput"]["answers"],
        json!({ "Database?": "Postgres", "Systems?": "Linux, macOS" })
    );
}

#[test]
fn a_hook_that_hides_the_prompt_waits_only_while_the_person_is_away() {
    let mut a = running();
    let mut from_subagent = request("ls");
    from_subagent["agent_id"] = "a295".into();
    for (agent, request, entry) in
        [("codex", request("ls"), ""), ("claude", from_subagent, "cli"), ("claude", request("ls"), "sdk-cli")]
    {
        a.env = vec![("CLAUDE_CODE_ENTRYPOINT".into(), entry.into())];
        report(&a, agent, request.clone());
        assert!(a.fail(&["work", "answer", "allow", "--id", CHAT]).contains("agent's own prompt"));
        a.run(&["work", "delete", CHAT]);

        a.run(&["away", "on"]);
        let hook = Hook::start(&a, agent, request);
        assert_eq!(row_in(&a, CHAT, "needs_you")["asks"][0]["answerable"], true);
        a.run(&["away", "auto"]);
        assert_eq!((hook.decision(), &show(&a, CHAT)["asks"][0]["answerable"]), (Value::Null, &json!(false)));
        a.run(&["work", "delete", CHAT]);
    }
}

#[test]
fn a_killed_hook_or_agent_shows_on_the_row() {
    let mut a = running();
    let agent = Process::spawn(Command::new("sleep").arg("100"));
    a.env.push(("CLAUDE_PID".into(), agent.id().to_string()));
    let hook = Hook::start(&a, "claude", request("ls"));
    row_in(&a, CHAT, "needs_you");
    drop(hook);
    until("the ask is left to the prompt", || show(&a, CHAT)["asks"][0]["answerable"] == false);
    drop(agent);
    assert_eq!(row_in(&a, CHAT, "failed")["asks"], json!([]));
    assert_eq!(unread(&a), ["missionFailed"]);
}

#[test]
fn a_hook_is_silent_whatever_it_is_given_and_keeps_only_the_event() {
    let mut a = world().machine("a");
    a.env.push(("ANTHROPIC_AUTH_TOKEN".into(), "MARKER".into()));
    let huge = event("PostToolUse", json!({ "tool_response": "MARKER".repeat(1 << 20) })).to_string();
    let (unknown, nested) = (event("Teleport", json!({})).to_string(), "[".repeat(100_000));
    let inputs = [b"", &b"\xff\0{"[..], b"null", nested.as_bytes(), unknown.as_bytes(), huge.as_bytes()];
    for input in inputs {
        for args in [
            &["hook", "claude"][..],
            &["hook", "opencode"],
            &["hook"],
            &["hook", "cursor", "--new", "--pid="],
        ] {
            let output = a.feed(args, input);
            assert_eq!(
                (output.status.code(), output.stdout, output.stderr),
                (Some(0), vec![], vec![]),
                "{args:?}"
            );
        }
    }
    // With the node stopped, nothing could bring an answer.
    report(&a, "claude", request("ls"));
    assert_eq!(show(&a, CHAT)["asks"][0]["answerable"], false);
    assert_eq!(files_holding(&a.home(), "MARKER").len(), 0);

    a.env.push(("BELFRY_HOME".into(), "/dev/null/nowhere".into()));
    report(&a, "claude", request("ls"));
}

#[test]
fn a_question_asked_of_a_suspended_node_rings_when_it_resumes() {
    let Account { providers, machines: [a], .. } = &Account::new(["a"]);
    signal(a, Signal::STOP);
    report(a, "claude", event("UserPromptSubmit", json!({ "prompt": "Tidy up" })));
    report(a, "claude", request("ls"));
    let spooled = files_under(&a.home().join("spool"));
    let modes = spooled.iter().map(|file| file.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 2]);

    signal(a, Signal::CONT);
    assert_eq!(providers.wait_for(0).status, 200);
    let row = show(a, CHAT);
    assert_eq!((&row["title"], &row["asks"][0]["answerable"]), (&json!("Tidy up"), &json!(false)));
    assert!(files_under(&a.home().join("spool")).is_empty());
}

#[test]
fn a_waiting_hook_outlasts_a_suspension_that_ends_other_waits() {
    let a = running();
    let hook = Hook::start(&a, "claude", request("ls"));
    row_in(&a, CHAT, "needs_you");
    let mut watch = a.spawn(&["watch", "--json"]);
    watch.line();
    signal(&a, Signal::STOP);
    assert!(!watch.wait().success());
    signal(&a, Signal::CONT);
    a.run(&["work", "answer", "allow", "--id", CHAT]);
    assert_eq!(hook.decision(), json!({ "behavior": "allow" }));
}

#[test]
fn events_outlast_a_suspended_node_that_is_killed() {
    let a = running();
    signal(&a, Signal::STOP);
    report(&a, "claude", event("UserPromptSubmit", json!({ "prompt": "Tidy up" })));
    report(&a, "claude", event("Stop", json!({ "last_assistant_message": "Tidied." })));
    a.kill();
    a.up();
    let row = show(&a, CHAT);
    assert_eq!([&row["title"], &row["phase"], &row["lastMessage"]], ["Tidy up", "done", "Tidied."]);
}

#[test]
fn events_that_find_the_home_locked_count_once_and_before_later_ones() {
    let a = world().machine("a");
    let lock = lock(&a);
    report(&a, "claude", event("UserPromptSubmit", json!({ "prompt": "First" })));
    report(&a, "claude", request("ls"));
    let spooled = take_spool(&a);
    put_back(&spooled);
    drop(lock);

    report(&a, "claude", event("PostToolBatch", json!({})));
    let row = show(&a, CHAT);
    assert_eq!([&row["title"], &row["phase"]], ["First", "working"]);

    // As after a crash between the commit and the deletion of the files.
    a.run(&["work", "delete", CHAT]);
    put_back(&spooled);
    assert_eq!(a.json(&["work", "list"]), json!([]));
    assert!(take_spool(&a).is_empty());
}

#[test]
fn a_late_event_undoes_nothing_newer() {
    let a = world().machine("a");
    let overtaken = |late: Value, newer: &dyn Fn()| {
        let lock = lock(&a);
        report(&a, "claude", late);
        let spooled = take_spool(&a);
        drop(lock);
        newer();
        put_back(&spooled);
        show(&a, CHAT)
    };
    let prompt = event("UserPromptSubmit", json!({ "prompt": "Tidy up" }));

    let row = overtaken(prompt.clone(), &|| report(&a, "claude", event("Stop", json!({}))));
    assert_eq!([&row["title"], &row["phase"]], ["Tidy up", "done"]);
    let row = overtaken(event("PostToolBatch", json!({})), &|| report(&a, "claude", request("ls")));
    assert_eq!(row["phase"], "needs_you");
    let row = overtaken(request("pwd"), &|| report(&a, "claude", request("date")));
    assert_eq!(row["asks"].as_array().unwrap().len(), 3);
    let row = overtaken(prompt.clone(), &|| drop(a.run(&["work", "fail", "--id", CHAT])));
    assert_eq!(row["phase"], "failed");
    let row = overtaken(prompt, &|| drop(a.run(&["work", "settle", "--id", CHAT])));
    assert_eq!(row["phase"], "settled");
}

#[test]
fn half_an_emoji_loses_no_event() {
    let a = world().machine("a");
    let prompt = event("UserPromptSubmit", json!({ "prompt": "Fix HALF", "HALF": "HALF" }));
    let part = json!({ "type": "text", "text": "Fix HALF" });
    let bus = json!({ "type": "message.part.updated", "properties": { "sessionID": "ses", "part": part } });
    for (agent, event, id) in [("claude", prompt, CHAT), ("opencode", bus, "ses")] {
        a.feed(&["hook", agent], event.to_string().replace("HALF", r"\ud83e").as_bytes());
        assert_eq!(show(&a, id)["title"], "Fix \u{fffd}");
    }
}

#[test]
fn an_approval_too_large_for_the_socket_is_cut_and_left_to_the_prompt() {
    let a = running();
    let input = json!({ "file_path": "big.txt", "content": "x".repeat(9 << 20) });
    report(&a, "claude", event("PermissionRequest", json!({ "tool_name": "Write", "tool_input": input })));
    let ask = show(&a, CHAT)["asks"][0].take();
    assert_eq!((&ask["text"], &ask["answerable"]), (&json!("Write big.txt"), &json!(false)));
    assert!(ask["detail"].as_str().unwrap().ends_with("xx…"));
}

#[test]
fn a_repeated_hooks_key_is_named_and_is_no_hiding_place() {
    let a = world().machine("a");
    let file = a.json(&["hooks", "install", "claude"])[0]["file"].as_str().unwrap().to_owned();
    let installed = fs::read_to_string(&file).unwrap();
    let shadowed = format!("{},\n\"hooks\": {{}}}}", installed.trim_end().strip_suffix('}').unwrap());
    fs::write(&file, &shadowed).unwrap();

    let cause = format!("line {} gives \"hooks\" a second time", shadowed.lines().count());
    assert!(a.fail(&["hooks", "install", "claude"]).contains(&cause));
    let status = a.json(&["hooks", "status", "claude"])[0].take();
    assert!(
        status["installed"] == false && status["needs"][0].as_str().unwrap().contains(&cause),
        "{status}"
    );
    assert_eq!(fs::read_to_string(&file).unwrap(), shadowed);

    fs::write(&file, installed.replacen('{', "{\"hooks\": {},", 1)).unwrap();
    a.run(&["hooks", "uninstall", "claude"]);
    assert!(!fs::read_to_string(&file).unwrap().contains("hook claude"));
}

#[test]
fn installs_beside_the_persons_own_hooks_and_leaves_no_trace() {
    let a = world().machine("it's a");
    let (kept, link) = (a.user_home().join("dotfiles.json"), a.user_home().join(".claude/settings.json"));
    let theirs = "\u{feff}{ // mine\r\n\"hooks\": {\"Stop\": [{\"hooks\": [{\"command\": \"say done\"}]}], \"SessionEnd\": []}}";
    fs::write(&kept, theirs).unwrap();
    fs::set_permissions(&kept, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(link.parent().unwrap()).unwrap();
    symlink(&kept, &link).unwrap();

    assert_eq!(a.json(&["hooks", "install", "claude"])[0]["needs"], json!([]));
    let installed = fs::read_to_string(&kept).unwrap();
    a.run(&["hooks", "install", "claude"]);
    assert!(installed.contains("// mine") && installed.contains("say done") && link.is_symlink());
    assert_eq!(
        (fs::read_to_string(&kept).unwrap(), kept.metadata().unwrap().permissions().mode() & 0o777),
        (installed.clone(), 0o640)
    );
    a.run(&["hooks", "uninstall"]);
    assert_eq!(fs::read_to_string(&kept).unwrap(), theirs);

    a.run(&["hooks", "install", "claude"]);
    fs::write(&kept, installed.replace("mine", "edited since")).unwrap();
    a.run(&["hooks", "uninstall", "claude"]);
    let left = fs::read_to_string(&kept).unwrap();
    assert!(left.contains("edited since") && left.contains("say done") && !left.contains("belfry"));

    fs::write(&kept, "{ \"hooks\": ").unwrap();
    assert!(a.fail(&["hooks", "install", "claude"]).contains("not valid JSON"));
    assert_eq!(fs::read_to_string(&kept).unwrap(), "{ \"hooks\": ");
}

#[test]
fn the_installed_command_works_from_a_bare_shell_and_status_asks_for_trust() {
    let a = world().machine("it's a");
    let status = a.json(&["hooks", "install", "codex"])[0].take();
    assert!(status["needs"][0].as_str().unwrap().contains("/hooks"));
    let file = status["file"].as_str().unwrap();
    let hooks: Value = serde_json::from_str(&fs::read_to_string(file).unwrap()).unwrap();

    let mut shell = Command::new("/bin/sh");
    shell
        .env_clear()
        .env("HOME", a.user_home())
        .args(["-c", hooks["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap()]);
    Hook::feed(shell, event("Stop", json!({ "last_assistant_message": "All done." }))).decision();
    assert_eq!(show(&a, CHAT)["lastMessage"], "All done.");

    a.run(&["hooks", "uninstall"]);
    assert!(!fs::exists(file).unwrap());
}

const CHAT: &str = "cd958f1d-7a76-47cb-99a3-53e361506e90";

/// A hook that may be waiting. Dropping it is `kill -9`.
struct Hook(Child);

impl Hook {
    fn start(machine: &Machine, agent: &str, event: Value) -> Self {
        Self::feed(machine.command(&["hook", agent]), event)
    }

    fn feed(mut command: Command, event: Value) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
        Self(child)
    }

    /// `null` if it ended with nothing to say.
    fn decision(mut self) -> Value {
        until("the hook ends", || self.0.try_wait().unwrap().is_some());
        assert!(self.0.wait().unwrap().success());
        let printed = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        if printed.is_empty() {
            return Value::Null;
        }
        serde_json::from_str::<Value>(&printed)
            .unwrap()
            .pointer("/hookSpecificOutput/decision")
            .unwrap()
            .clone()
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Runs a hook that must end without a decision.
fn report(machine: &Machine, agent: &str, event: Value) {
    assert_eq!(Hook::start(machine, agent, event).decision(), Value::Null);
}

/// Holds the home, as a command does in the middle of an action.
fn lock(machine: &Machine) -> HomeLock {
    let home = Home::at(&machine.home()).unwrap();
    eventually("the home is free", || home.try_lock().unwrap())
}

fn take_spool(machine: &Machine) -> Vec<(PathBuf, Vec<u8>)> {
    let take = |file: PathBuf| {
        let contents = fs::read(&file).unwrap();
        fs::remove_file(&file).unwrap();
        (file, contents)
    };
    files_under(&machine.home().join("spool")).into_iter().map(take).collect()
}

fn put_back(spooled: &[(PathBuf, Vec<u8>)]) {
    spooled.iter().for_each(|(file, contents)| fs::write(file, contents).unwrap());
}

fn event(name: &str, mut fields: Value) -> Value {
    fields["hook_event_name"] = name.into();
    fields.as_object_mut().unwrap().entry("session_id").or_insert(CHAT.into());
    fields
}

fn request(command: &str) -> Value {
    event("PermissionRequest", json!({ "tool_name": "Bash", "tool_input": { "command": command } }))
}
