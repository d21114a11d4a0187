//! Data folders that earlier versions wrote, which every later version must open whole.
//!
//! Each has a machine that wrote, a machine that has not read yet, and their relay. Their keys guard nothing.
//! After a change of format, `NEW_GOLDEN=account-2 cargo test golden` adds a folder. Never change an old one.

use std::{fs, path::Path};

use belfry_tests::harness::{Machine, Relay, copy_folder, files_under, sync};

use crate::{projects::Repository, secrets::take_new_identity, world};

#[test]
fn every_golden_folder_opens_whole() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/golden");
    if let Some(name) = std::env::var_os("NEW_GOLDEN") {
        write(&golden.join(name));
    }
    let folders: Vec<_> = fs::read_dir(golden)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|folder| folder.join("writer").exists())
        .collect();
    assert!(!folders.is_empty());
    folders.iter().for_each(|folder| open(folder));
}

/// In `secrets-1`, version 0.1 shared `KEY` with `holder` and `former`. `former` was then removed, and joined
/// again. `owner` also has secrets and settings in three checkouts.
#[test]
fn secrets_of_the_first_version_keep_former_holders_from_later_values() {
    let (_relay, [owner, holder, former]) = restore_secrets();
    let get = |machine: &Machine| machine.run(&["secrets", "get", "KEY"]);
    assert_eq!([&owner, &holder, &former].map(get), ["first"; 3]);

    holder.run(&["secrets", "set", "KEY", "--value", "second"]);
    sync(&[&owner, &holder, &former]);
    assert_eq!([&owner, &holder, &former].map(get), ["second", "second", "first"]);
}

#[test]
fn what_the_first_version_filed_under_a_project_is_found() {
    let (_relay, [owner, holder, _]) = restore_secrets();
    owner.save(".ssh/config", "Host github.com-work\n  HostName github.com\n");
    let aliased = Repository::new(&owner, "shop", Some("git@github.com-work:acme/shop.git"));
    let plain = Repository::new(&holder, "shop", Some("https://github.com/acme/shop"));
    assert_eq!(aliased.run(&["secrets", "get", "ALIASED"]), "aliased");
    sync(&[&owner, &holder]);
    assert_eq!(plain.run(&["secrets", "get", "ALIASED"]), "aliased");

    // Each name had a `BOTH`, a font size and a blocked path.
    assert_eq!(aliased.run(&["secrets", "get", "BOTH"]), "plain");
    assert_eq!(aliased.run(&["secrets", "get", "BOTH", "--project", "github.com-work/acme/shop"]), "aliased");
    assert_eq!(plain.setting("notifications.muted"), true);
    assert_eq!(plain.setting("budget.monthlyCap"), 50);
    let blocked = plain.setting("permissions.blockedPaths").to_string();
    assert!(blocked.contains("aliased.pem") && blocked.contains("plain.pem"), "{blocked}");
    assert_eq!(plain.setting("terminal.fontSize"), 11);
    plain.run(&["settings", "undo", "terminal.fontSize", "--project"]);
    plain.run(&["settings", "unset", "notifications.muted", "--project"]);
    plain.run(&["secrets", "set", "ALIASED", "--value", "rotated"]);
    sync(&[&owner, &holder]);
    assert_eq!(aliased.setting("terminal.fontSize"), 12);
    assert_eq!(aliased.setting("notifications.muted"), false);
    assert_eq!(aliased.run(&["secrets", "get", "ALIASED"]), "rotated");

    let [one, other] = ["one/notes", "other/notes"].map(|folder| Repository::new(&owner, folder, None));
    assert_eq!(
        (one.run(&["secrets", "get", "BARE"]), one.setting("terminal.fontSize")),
        ("bare".into(), 13.into())
    );
    other.run(&["secrets", "set", "BARE", "--value", "other's"]);
    other.run(&["settings", "unset", "terminal.fontSize", "--project"]);
    assert_eq!(
        (one.run(&["secrets", "get", "BARE"]), one.setting("terminal.fontSize")),
        ("bare".into(), 13.into())
    );
}

fn restore_secrets() -> (Relay, [Machine; 3]) {
    let (world, folder) =
        (world(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/golden/secrets-1"));
    let mut relay = Relay::new(world.clone(), "relay", "127.0.0.1:0", &[]);
    copy_folder(&folder.join("relay"), &relay.data());
    relay.start();
    let machines = ["owner", "holder", "former"].map(|name| world.machine(name));
    for machine in &machines {
        copy_folder(&folder.join(machine.name()), &machine.home());
        let original = machine.id();
        machine.run(&["relay", "use", relay.link()]);
        take_new_identity(machine, &original);
        sync(&[machine]);
    }
    sync(&machines.each_ref());
    (relay, machines)
}

fn open(folder: &Path) {
    let world = world();
    let (writer, reader) = (world.machine("writer"), world.machine("reader"));
    let mut relay = Relay::new(world.clone(), "relay", "127.0.0.1:0", &[]);
    for (name, place) in [("writer", writer.home()), ("reader", reader.home()), ("relay", relay.data())] {
        copy_folder(&folder.join(name), &place);
    }
    check(&writer);
    assert_eq!(writer.run(&["secrets", "get", "TOKEN", "--account"]).trim_end(), "golden secret");

    relay.start();
    reader.run(&["relay", "use", relay.link()]);
    check(&reader);
    reader.fail(&["work", "show", "unsent"]);
    writer.run(&["relay", "use", relay.link()]);
    reader.run(&["sync", "wait"]);
    reader.run(&["work", "show", "unsent"]);
}

fn check(machine: &Machine) {
    let row = machine.json(&["work", "show", "asking"]);
    assert_eq!([&row["title"], &row["note"], &row["asks"][0]["text"]], ["Naïve 🔔", "step 39", "Deploy?"]);
    machine.fail(&["work", "show", "deleted"]);
    assert_eq!(machine.json(&["settings", "get", "terminal.fontSize"])["value"], 15);
    assert!(machine.run(&["notifications", "list"]).contains("Golden"));
}

fn write(folder: &Path) {
    let world = world();
    let mut relay = world.relay();
    let [writer, reader] = world.account(&relay, ["writer", "reader"]);
    reader.stop();
    for id in ["asking", "deleted"] {
        writer.run(&["work", "start", "Naïve 🔔", "--id", id]);
    }
    (0..40).for_each(|step| _ = writer.run(&["work", "note", &format!("step {step}"), "--id", "asking"]));
    writer.run(&["work", "ask", "Deploy?", "--id", "asking"]);
    writer.run(&["work", "delete", "--id", "deleted", "--yes"]);
    writer.run(&["settings", "set", "terminal.fontSize", "15"]);
    writer.run(&["secrets", "set", "TOKEN", "--account", "--value", "golden secret"]);
    writer.run(&["notify", "Golden"]);
    writer.run(&["sync", "wait"]);
    writer.stop();
    relay.stop();
    writer.run(&["work", "start", "Unsent", "--id", "unsent"]);
    for (name, place) in [("writer", writer.home()), ("reader", reader.home()), ("relay", relay.data())] {
        copy_folder(&place, &folder.join(name));
    }
    let passing = files_under(folder)
        .into_iter()
        .filter(|file| file.ends_with("lock") || file.to_string_lossy().contains(".log"));
    passing.for_each(|file| fs::remove_file(file).unwrap());
}
