//! Secrets: kept exactly, shared only by choice, and never shown.

use std::{fs, path::PathBuf};

use belfry_node::{Changed, Home, actions::status::SyncWait, serve::Node};
use belfry_tests::{
    harness::{Machine, Process, copy_folder, eventually, files_holding, sync, until},
    phone::Phone,
};
use futures_util::FutureExt;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world;

#[test]
fn a_value_is_kept_byte_for_byte() {
    let a = world().machine("a");
    let largest = vec![b'x'; 64 << 10];
    for value in [&b"\xef\xbb\xbfline\r\n\n"[..], b"\0\xff\x1b[2J", &largest] {
        assert!(a.feed(&["secrets", "set", "PIPED", "--stdin"], value).status.success());
        fs::write(a.user_home().join("value"), value).unwrap();
        a.run(&["secrets", "set", "FILED", "--value-file", "value"]);
        for name in ["PIPED", "FILED"] {
            assert_eq!(a.feed(&["secrets", "get", name], b"").stdout, value);
        }
    }
    a.run(&["secrets", "set", "TYPED", "--value", "--päss word"]);
    assert_eq!(
        a.json(&["secrets", "get", "TYPED"]),
        json!({"name": "TYPED", "project": null, "value": "--päss word"})
    );

    a.run(&["secrets", "delete", "TYPED"]);
    assert!(a.fail(&["secrets", "get", "TYPED"]).contains("no secret TYPED"));
    assert_eq!(states(&a), ["FILED private", "PIPED private"]);
}

#[test]
fn bad_input_is_refused_without_repeating_it() {
    let a = world().machine("a");
    a.run(&["secrets", "set", "KEY", "--value", "old"]);
    fs::write(a.user_home().join("large"), "planted!".repeat(8193)).unwrap();
    for (args, advice) in [
        (&["KEY=planted", "--value", "x"][..], "valid variable name"),
        (&["1KEY", "--value", "planted"], "valid variable name"),
        (&["KEY", "--value-file", "large"], "64 KiB"),
        (&["KEY", "--value-file", "/dev/zero"], "64 KiB"),
        (&["KEY", "--stdin"], "cannot be empty"),
        (&["KEY", "planted"], "--value, --stdin or --value-file"),
    ] {
        let error = a.fail(&[&["secrets", "set"], args].concat());
        assert!(error.contains(advice) && !error.contains("planted"), "{args:?}: {error}");
    }
    assert_eq!(a.run(&["secrets", "get", "KEY"]), "old");
}

#[test]
fn a_project_has_its_own_secrets_and_sees_the_accounts() {
    let a = world().machine("a");
    let (shop, clone, blog) =
        (checkout(&a, "shop", "shop"), checkout(&a, "clone", "shop"), checkout(&a, "blog", "blog"));
    let within = |folder: &PathBuf, args: &[&str]| {
        let output = a.command(&[&["secrets"], args].concat()).current_dir(folder).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    within(&shop, &["set", "KEY", "--value", "shop's"]);
    assert!(within(&blog, &["get", "KEY"]).contains("the project example.com/acme/shop has one"));

    within(&shop, &["set", "KEY", "--value", "account's", "--account"]);
    assert_eq!([within(&clone, &["get", "KEY"]), within(&blog, &["get", "KEY"])], ["shop's", "account's"]);
    assert!(within(&blog, &["delete", "KEY"]).contains("add --account"));
}

#[test]
fn a_secret_reaches_only_the_machines_it_is_shared_with() {
    let world = world();
    let relay = world.relay();
    let [a, b, c] = world.account(&relay, ["a", "b", "c"]);
    a.run(&["secrets", "set", "KEY", "--value", "first"]);
    c.run(&["secrets", "set", "OWN", "--value", "c's"]);
    sync(&[&a, &b]);
    assert!(states(&b).is_empty() && b.fail(&["secrets", "pull", "KEY"]).contains("not been shared"));

    a.run(&["secrets", "share", "KEY", "--to", "b"]);
    sync(&[&a, &b, &c]);
    assert!(b.fail(&["secrets", "get", "KEY"]).contains("secrets pull"));
    b.run(&["secrets", "pull"]);
    c.run(&["secrets", "pull", "--all"]);
    assert_eq!(b.run(&["secrets", "get", "KEY"]), "first");
    assert_eq!(states(&c), ["OWN private"]);

    // A new value and a further share, made apart, both hold.
    b.stop();
    b.run(&["secrets", "set", "KEY", "--value", "second"]);
    a.run(&["secrets", "share", "KEY", "--all"]);
    sync(&[&a, &b, &c]);
    until("the key follows", || readers(&c, "KEY") == ["a", "b", "c"]);
    c.run(&["secrets", "pull"]);
    assert_eq!([&a, &b, &c].map(|machine| machine.run(&["secrets", "get", "KEY"])), ["second"; 3]);

    let removal = a.run(&["devices", "remove", "c", "--yes"]);
    assert!(removal.contains("KEY (account)") && removal.contains("OWN (account)"), "{removal}");

    a.run(&["secrets", "delete", "KEY"]);
    sync(&[&a, &b]);
    assert!(states(&b).is_empty() && b.fail(&["secrets", "get", "KEY"]).contains("no secret KEY"));
}

#[test]
fn pulling_never_replaces_a_machines_own_value_unasked() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    b.run(&["secrets", "set", "KEY", "--value", "b's"]);
    a.run(&["secrets", "set", "KEY", "--value", "a's"]);
    a.run(&["secrets", "share", "KEY", "--all"]);
    sync(&[&a]);
    assert_eq!(b.json(&["secrets", "pull"])["skipped"][0]["name"], "KEY");
    assert_eq!(b.run(&["secrets", "get", "KEY"]), "b's");
    b.run(&["secrets", "pull", "--replace"]);
    assert_eq!(b.run(&["secrets", "get", "KEY"]), "a's");

    // Neither a copied home's new identity nor leaving the account locks a machine out of what it has.
    b.stop();
    let copy = world.machine("copy");
    copy_folder(&b.home(), &copy.home());
    b.run(&["account", "leave", "--yes"]);
    assert_eq!([&b, &copy].map(|machine| machine.run(&["secrets", "get", "KEY"])), ["a's"; 2]);
}

#[test]
fn a_machine_that_comes_back_reads_no_later_value() {
    let world = world();
    let relay = world.relay();
    let [a, removed, left, stayed] = world.account(&relay, ["a", "removed", "left", "stayed"]);
    share(&a, "first", &[&removed, &left, &stayed]);
    assert!(a.run(&["devices", "remove", "removed", "--yes"]).contains("KEY (account)"));
    until("it hears of its removal", || removed.status()["removed"] == true);
    left.run(&["account", "leave", "--yes"]);
    sync(&[&a]);
    set(&a, "second");

    for back in [&removed, &left] {
        back.join(&a).stop();
        back.up();
    }
    sync(&[&a, &removed, &left, &stayed]);
    set(&stayed, "third");
    sync(&[&a, &removed, &left, &stayed]);
    assert_eq!([&a, &stayed, &removed, &left].map(get), ["third", "third", "first", "first"]);
    assert_eq!(readers(&a, "KEY"), ["a", "stayed"]);

    // What they kept is their own, so a change to it reaches nobody.
    set(&removed, "stale");
    left.run(&["secrets", "delete", "KEY"]);
    sync(&[&a, &removed, &left]);
    assert_eq!(get(&a), "third");

    a.run(&["secrets", "share", "KEY", "--to", "removed"]);
    sync(&[&a, &removed]);
    removed.run(&["secrets", "pull", "--replace"]);
    assert_eq!((get(&removed), readers(&a, "KEY").join(" ")), ("third".into(), "a removed stayed".into()));
}

#[test]
fn a_deletion_and_a_new_value_leave_the_former_holders_out() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    share(&a, "first", &[&b]);
    a.run(&["secrets", "delete", "KEY"]);
    set(&a, "second");
    sync(&[&a, &b]);
    assert!(b.fail(&["secrets", "get", "KEY"]).contains("a has it"));
    assert_eq!(readers(&a, "KEY"), ["a"]);
}

#[test]
fn a_removed_machines_late_change_does_not_undo_a_rotation() {
    let world = world();
    let relay = world.relay();
    let [a, b, c] = world.account(&relay, ["a", "b", "c"]);
    share(&a, "first", &[&b, &c]);
    for away in [&b, &c] {
        away.stop();
        a.run(&["devices", "remove", away.name(), "--yes"]);
    }
    set(&a, "rotated");
    set(&b, "known to b");
    c.run(&["secrets", "delete", "KEY"]);
    for back in [&b, &c] {
        back.run(&["account", "leave", "--offline", "--yes"]);
        sync(&[back.join(&a), &a]);
        assert_eq!(get(&a), "rotated");
    }
    assert_eq!((get(&b), readers(&a, "KEY")), ("known to b".into(), vec!["a".into()]));
}

#[test]
fn what_was_sealed_to_a_machine_during_its_removal_is_never_sent() {
    let world = world();
    let relay = world.relay();
    let [a, b, c] = world.account(&relay, ["a", "b", "c"]);
    share(&a, "first", &[&b, &c]);
    let former = b.id();
    a.stop();
    set(&a, "second");
    a.run(&["secrets", "set", "LATE", "--value", "late"]);
    a.run(&["secrets", "share", "LATE", "--all"]);
    // Enough that these changes travel apart from any that follow.
    for index in 0..6 {
        let name = format!("LARGE_{index}");
        assert!(a.feed(&["secrets", "set", &name, "--stdin"], &[b'x'; 64 << 10]).status.success());
        a.run(&["secrets", "share", &name, "--to", "c"]);
    }
    c.run(&["devices", "remove", "b", "--yes"]);
    until("it hears of its removal", || b.status()["removed"] == true);
    b.join(&c).stop();

    // With its old identity from a backup, it could open any key that was sealed to that.
    let arrived = keys_that_arrive(&b, || sync(&[&a]));
    assert!(!arrived.is_empty() && arrived.iter().all(|field| !field.contains(&former)), "{arrived:?}");
    sync(&[&a, &b, &c]);
    assert_eq!([&a, &b, &c].map(get), ["second", "first", "second"]);
    assert_eq!([readers(&a, "KEY"), readers(&a, "LATE")], [["a", "c"]; 2]);
}

#[test]
fn a_copied_home_is_named_as_a_reader_until_it_is_removed() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    share(&a, "first", &[&b]);
    b.run(&["secrets", "set", "OWN", "--value", "copied"]);
    b.stop();
    let copy = world.machine("copy");
    copy_folder(&b.home(), &copy.home());
    take_new_identity(&copy, &b.id());
    copy.up();
    sync(&[&copy, &a, &b]);

    set(&a, "second");
    b.run(&["secrets", "set", "OWN", "--value", "not for the copy"]);
    b.run(&["secrets", "share", "OWN", "--to", "a"]);
    sync(&[&a, &b, &copy]);
    assert_eq!([get(&copy), copy.run(&["secrets", "get", "OWN"])], ["second", "copied"]);
    assert_eq!(readers(&a, "KEY"), ["a", "b", "copy"]);

    assert!(a.run(&["devices", "remove", "copy", "--yes"]).contains("KEY (account)"));
    set(&a, "third");
    until("it hears of its removal", || copy.status()["removed"] == true);
    sync(&[copy.join(&a), &a, &b]);
    assert_eq!([&b, &copy].map(get), ["third", "second"]);
}

#[test]
fn a_request_ends_in_one_word() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    for (answer, printed) in [
        (&["--decline"][..], json!({"name": "KEY", "saved": false, "declined": true})),
        (&["--value", "typed"], json!({"name": "KEY", "saved": true})),
        (&["--keep"], json!({"name": "KEY", "saved": false, "kept": true})),
    ] {
        let (mut request, _) = ask(&a, &b);
        b.run(&[&["secrets", "answer", "KEY"], answer].concat());
        assert_eq!(request.json(), printed);
        assert!(request.wait().success());
        sync(&[&a, &b]);
    }
    assert_eq!((a.run(&["secrets", "get", "KEY"]), states(&b)), ("typed".into(), vec![]));

    let (mut request, _) = ask(&a, &b);
    request.signal(Signal::INT);
    assert_eq!(request.wait().code(), Some(1));
    assert!(a.fail(&["secrets", "request", "KEY", "--reason", "r", "--timeout", "0s"]).contains("withdrawn"));
    sync(&[&a, &b]);
    assert_eq!(b.json(&["secrets", "requests"]), json!([]));

    // The answer is kept even if the command that asked was killed.
    drop(ask(&a, &b));
    b.run(&["secrets", "answer", "KEY", "--generate"]);
    until("the value arrives", || a.run(&["secrets", "get", "KEY"]).len() == 64);
}

#[test]
fn no_value_is_ever_shown_or_stored_in_the_clear() {
    let world = world();
    let mut relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    a.run(&["settings", "set", "developer.logLevel", "verbose"]);
    sync(&[&a, &b]);
    let mut watch = a.spawn(&["watch", "--json"]);
    watch.line();

    let mut shown = a.run(&["secrets", "set", "SHARED", "--value", "planted-1"]);
    shown += &a.run(&["secrets", "share", "SHARED", "--all", "--json"]);
    shown += &a.run(&["presets", "save", "p", "--harness", "claude", "--credential", "SHARED"]);
    assert!(a.run(&["presets", "env", "p"]).contains("planted-1"));
    let (mut request, _) = ask(&a, &b);
    shown += &b.run(&["secrets", "answer", "KEY", "--value", "planted-2"]);
    shown += &request.line();
    sync(&[&a, &b]);
    shown += &b.run(&["secrets", "pull", "--json"]);
    for machine in [&a, &b] {
        for args in [&["secrets", "list", "--all"][..], &["export"], &["doctor"], &["logs", "-n", "9999"]] {
            let output = machine.feed(&[args, &["--json"]].concat(), b"");
            shown += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
        }
    }
    shown.extend([a.stop(), b.stop(), relay.stop()]);
    shown.extend(std::iter::from_fn(|| watch.try_line()));

    assert!(
        shown.contains("secrets.set") && shown.contains("secretRequest"),
        "the log and the watch were read"
    );
    // The second spelling is base64.
    for marker in ["planted-", "cGxhbnRlZ"] {
        assert!(!shown.contains(marker), "{shown}");
        assert_eq!(files_holding(&world.folder(""), marker), Vec::<PathBuf>::new());
    }
}

#[test]
#[ignore = "needs node"]
fn a_phone_can_answer_a_request_and_read_no_secret() {
    let world = world();
    let relay = world.relay();
    let a = world.founder("a", &relay);
    let (_pair, link) = a.invite("phone");
    let mut phone = Phone::pair(&link, "iPhone");
    let (mut request, card) = ask(&a, &a);
    assert_eq!(phone.view("secretRequests", |cards| cards[0].is_object())[0], card);

    let text = |field: &str| card[field].as_str().unwrap();
    let sealed = phone.seal(text("exchangeKey"), text("label"), "planted é");
    phone.call("secrets.answer", json!({"id": card["id"], "choice": "save", "sealed": sealed})).unwrap();
    assert_eq!(request.json()["saved"], true);
    assert_eq!(a.run(&["secrets", "get", "KEY"]), "planted é");

    for action in ["secrets.get", "secrets.list", "secrets.share", "presets.env", "presets.save"] {
        assert!(
            phone.call(action, json!({"name": "KEY"})).unwrap_err().contains("cannot be done from a phone")
        );
    }
    assert!(a.fail(&["secrets", "share", "KEY", "--to", "iPhone"]).contains("only machines"));
    assert!(!phone.view("inbox", |inbox| inbox[0].is_object()).to_string().contains("planted"));
}

/// Starts a request for `KEY`, and returns it with the card that the other machine shows.
fn ask(asker: &Machine, other: &Machine) -> (Process, Value) {
    let request = asker.spawn(&["secrets", "request", "KEY", "--reason", "Signs deliveries", "--json"]);
    (request, eventually("the card shows", || other.json(&["secrets", "requests"]).get(0).cloned()))
}

/// Connects a copied home until it is no longer the `original` device.
pub(crate) fn take_new_identity(copy: &Machine, original: &str) {
    until("the copy has an identity", || {
        copy.run(&["sync", "wait"]);
        copy.id() != original
    });
}

fn set(machine: &Machine, value: &str) {
    machine.run(&["secrets", "set", "KEY", "--value", value]);
}

fn get(machine: &Machine) -> String {
    machine.run(&["secrets", "get", "KEY"])
}

/// Sets `KEY`, and has the others pull it.
fn share(owner: &Machine, value: &str, others: &[&Machine]) {
    set(owner, value);
    owner.run(&["secrets", "share", "KEY", "--all"]);
    sync(&[&[owner], others].concat());
    others.iter().for_each(|other| _ = other.run(&["secrets", "pull"]));
    sync(&[&[owner], others].concat());
}

/// The fields with a sealed key that reach a stopped machine, even for a moment, through what `write` sends.
fn keys_that_arrive(machine: &Machine, write: impl FnOnce()) -> Vec<String> {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let lock = Home::at(&machine.home()).unwrap().try_lock().unwrap().unwrap();
    let node = runtime.block_on(Node::start(lock)).unwrap();
    let mut subscription = node.handle().subscribe();
    write();
    runtime.block_on(async {
        node.handle().run(SyncWait { timeout_ms: Some(80_000) }).await.unwrap();
        let mut arrived = Vec::new();
        while let Some(news) = tokio::task::unconstrained(subscription.next()).now_or_never() {
            for Changed { before, after, .. } in &news.ok().unwrap().documents {
                let fields = after.cells().map(|(field, _)| field.to_string());
                let is_key = |field: &str| field.starts_with("key/") || field.starts_with("grant/");
                arrived.extend(fields.filter(|field| is_key(field) && before.cell(field).is_none()));
            }
        }
        node.run_until(async {}).await.unwrap();
        arrived
    })
}

/// The machines that `secrets list` names.
fn readers(machine: &Machine, name: &str) -> Vec<String> {
    let secrets = machine.json(&["secrets", "list"]);
    let secret = secrets.as_array().unwrap().iter().find(|secret| secret["name"] == name).unwrap();
    serde_json::from_value(secret["machines"].clone()).unwrap()
}

fn states(machine: &Machine) -> Vec<String> {
    let secrets = machine.json(&["secrets", "list"]);
    let state = |secret: &Value| format!("{} {}", secret["name"], secret["state"]).replace('"', "");
    secrets.as_array().unwrap().iter().map(state).collect()
}

fn checkout(machine: &Machine, folder: &str, repository: &str) -> PathBuf {
    let root = machine.user_home().join(folder);
    fs::create_dir_all(root.join(".git")).unwrap();
    fs::write(root.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
    let config = format!("[remote \"origin\"]\n\turl = git@example.com:acme/{repository}.git\n");
    fs::write(root.join(".git/config"), config).unwrap();
    root
}
