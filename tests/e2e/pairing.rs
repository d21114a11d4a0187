//! Adding devices, and every way that a link can be wrong.

use std::{fs, process::Command};

use belfry_node::{actions::account::Join, link};
use belfry_sync_proto::Link;
use belfry_tests::{
    harness::{Machine, Process, World, until},
    phone::Phone,
    sim::block_on,
};

use crate::world;

/// Starts `belfry pair`, draws its QR code as a terminal would, and has zbar read the picture.
fn scan(world: &World, member: &Machine, kind: &[&str]) -> (Process, String) {
    let mut pair = member.spawn(&[&["pair"], kind].concat());
    let lines = std::iter::repeat_with(|| pair.line()).skip_while(|line| !line.starts_with('\x1b'));
    let lines: Vec<_> = lines.take_while(|line| line.starts_with('\x1b')).collect();
    let cells = |line: &String| line.chars().filter(|cell| " ▀▄█".contains(*cell)).collect::<Vec<_>>();
    let (columns, scale) = (cells(&lines[0]).len(), 4);
    assert!(columns <= 80, "the code is {columns} columns wide");
    let mut picture = format!("P1 {} {}\n", columns * scale, lines.len() * 2 * scale);
    for (line, inked) in lines.iter().flat_map(|line| [(line, "▀█"), (line, "▄█")]) {
        let pixels: String = cells(line)
            .iter()
            .map(|&cell| if inked.contains(cell) { "1 " } else { "0 " }.repeat(scale))
            .collect();
        picture += &format!("{pixels}\n").repeat(scale);
    }
    let path = world.folder("pictures").join("code.pbm");
    fs::write(&path, picture).unwrap();
    let read = Command::new("zbarimg").args(["--quiet", "--raw", "--nodbus"]).arg(path).output().unwrap();
    (pair, String::from_utf8(read.stdout).unwrap().trim().to_owned())
}

#[test]
#[ignore = "needs zbarimg and node"]
fn a_machine_and_a_phone_join_by_scanning() {
    let world = world();
    let (a, b) = (world.machine("a"), world.machine("b"));
    a.up();

    let (mut pair, link) = scan(&world, &a, &["machine"]);
    b.run(&["join", &link, "--name", "b"]);
    assert!(pair.wait().success());
    let (mut pair, link) = scan(&world, &a, &["phone", "--native"]);
    let _phone = Phone::pair(&link, "iPhone");
    assert!(pair.wait().success());

    b.up();
    until("b sees all three online", || {
        let devices = b.json(&["devices", "list"]);
        let devices = devices.as_array().unwrap().iter().filter(|device| device["online"] == true);
        devices.map(|device| format!("{} {}", device["kind"], device["name"]).replace('"', "")).eq([
            "machine a",
            "machine b",
            "phone iPhone",
        ])
    });
}

#[test]
fn a_wrong_link_says_what_is_wrong_and_spoils_nothing() {
    let world = world();
    let relay = world.relay();
    let (a, b, c) = (world.founder("a", &relay), world.machine("b"), world.machine("c"));
    b.run(&["work", "start", "Kept", "--id", "row"]);
    let (_pair, link) = a.invite("machine");
    let (address, secrets) = link.split_once('#').unwrap();
    let (code, pin) = secrets.split_once('.').unwrap();
    // Ten bits check a code, so one slip in a thousand is caught only by the relay.
    let mistyped = format!("{}{}", &code[..23], if code.ends_with('7') { '8' } else { '7' });
    let unissued = belfry_sync_proto::Code::random(&mut rand::rng());

    for (wrong, cause) in [
        ("hello".to_owned(), "not a Belfry link"),
        (address.to_owned(), "cut short"),
        (format!("{address}#{}.{pin}", &code[1..]), "23 characters"),
        (format!("{address}#{mistyped}.{pin}"), "mistyped"),
        (format!("{address}#{unissued}.{pin}"), "no such pairing code"),
        (format!("{address}#{code}.{}", "0".repeat(32)), "certificate is not the one in the link"),
        (format!("https://127.0.0.1:1/pair#{secrets}"), "cannot reach the relay at 127.0.0.1:1"),
        (relay.link().to_owned(), "sign-up link"),
    ] {
        let error = b.fail(&["join", &wrong]);
        assert!(error.contains(cause), "{wrong}: {error}");
    }

    b.run(&["join", &format!(" {address}#{}.{pin}\n", code.to_lowercase())]);
    assert_eq!(b.json(&["work", "show", "row"])["title"], "Kept");
    assert!(c.fail(&["join", &link]).contains("already been used"));
    assert!(b.fail(&["join", &a.invite("machine").1]).contains("account leave"));
}

#[test]
fn a_code_for_a_browser_does_not_admit_a_machine() {
    let world = world();
    let (a, b) = (world.machine("a"), world.machine("b"));
    a.up();
    let link = a.rpc().call("pairing.invite", serde_json::json!({"kind": "browser"}))["link"].take();
    assert!(b.fail(&["join", link.as_str().unwrap()]).contains("that code was for a browser"));
    assert_eq!(a.json(&["devices", "list"]).as_array().unwrap().len(), 1);
}

#[test]
fn pairing_works_with_both_nodes_stopped() {
    let world = world();
    let relay = world.relay();
    let (a, b) = (world.founder("a", &relay), world.machine("b"));
    a.stop();
    a.run(&["work", "start", "Offline", "--id", "row"]);
    assert_eq!(b.join(&a).json(&["work", "show", "row"])["title"], "Offline");
}

#[test]
fn a_relay_that_runs_only_for_the_pairing_stays_until_the_join_is_over() {
    let world = world();
    let (a, b) = (world.machine("a"), world.machine("b"));
    a.up();
    a.stop();
    a.run(&["work", "start", "From the inviter", "--id", "ours"]);
    b.run(&["work", "start", "From the joiner", "--id", "theirs"]);

    let (mut pair, link) = a.invite("machine");
    let mut join = b.spawn(&["join", &link]);

    assert!(pair.wait().success(), "{}", pair.errors());
    a.run(&["work", "show", "theirs"]);
    assert!(join.wait().success(), "{}", join.errors());
    b.run(&["work", "show", "ours"]);
}

#[test]
fn a_joiner_that_lost_its_welcome_tries_again_with_a_code_that_admits_no_other() {
    let world = world();
    let (a, b, c) = (world.machine("a"), world.machine("b"), world.machine("c"));
    a.up();
    let (mut pair, link) = a.invite("machine");
    knock_and_vanish(&b, &link);

    assert!(c.fail(&["join", &link]).contains("already been used"));
    assert!(pair.is_running(), "nobody has arrived");
    b.run(&["join", &link]);

    assert!(pair.wait().success());
    assert_eq!(a.json(&["devices", "list"]).as_array().unwrap().len(), 2);
}

#[test]
fn a_joiner_whose_inviter_has_gone_says_so_and_finishes_later() {
    let world = world();
    let (a, b) = (world.machine("a"), world.machine("b"));
    a.up();
    a.run(&["work", "start", "Fetched late", "--id", "row"]);
    let (_pair, link) = a.invite("machine");
    let admission = serde_json::to_string(&knock_and_vanish(&b, &link)).unwrap();
    b.run(&["actions", "run", "account.join", &admission]);
    a.kill();

    assert!(b.fail(&["join", &link]).contains("run the same command again"));
    a.up();
    b.run(&["setup", &link, "--yes", "--skip", "service,hooks"]);

    b.run(&["work", "show", "row"]);
    b.run(&["join", &link]);
}

/// Has the machine added, and returns the welcome that it never hears of.
pub(crate) fn knock_and_vanish(joiner: &Machine, link: &str) -> Join {
    let Ok(Link::Pair { relay, code }) = link.parse() else { panic!("not a pairing link") };
    let introduction = serde_json::from_value(joiner.json(&["actions", "run", "account.candidate"])).unwrap();
    block_on(link::knock(&relay, &code, &introduction)).unwrap()
}
