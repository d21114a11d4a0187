//! A relay as its operator runs it.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
};

use belfry_tests::harness::{Machine, PATIENCE, Relay, files_under, free_address, sync, until};
use serde_json::{Value, json};

use crate::{membership::notification, world};

#[test]
fn an_operator_lists_limits_and_removes_accounts_and_rotates_the_link_while_it_runs() {
    let world = world();
    let (relay, operator) = (world.relay(), world.machine("operator"));
    let desk = world.founder("desk", &relay);
    let account = operate(&operator, &relay, &["accounts", "list"])[0].clone();
    assert_eq!((&account["devices"], &account["online"]), (&json!(1), &json!(1)));
    let id = &account["id"].as_str().unwrap()[..6];
    operate(&operator, &relay, &["accounts", "quota", id, "10 MiB"]);
    assert_eq!(operate(&operator, &relay, &["accounts", "list"])[0]["quotaBytes"], 10 << 20);

    assert_eq!(operate(&operator, &relay, &["link"])["link"], relay.link());
    let rotated = operate(&operator, &relay, &["link", "--rotate"]);
    let stranger = world.machine("stranger");
    assert!(stranger.fail(&["up", "--relay", relay.link()]).contains("sign-up link"));
    stranger.up_with(&["--relay", rotated["link"].as_str().unwrap()]);
    sync(&[&desk]);

    let data = relay.data();
    assert!(
        operator
            .fail(&["relay", "accounts", "remove", id, "--data", data.to_str().unwrap()])
            .contains("--yes")
    );
    operate(&operator, &relay, &["accounts", "remove", id, "--yes"]);
    until("the idle machine is told", || desk.status().to_string().contains("deleted"));
    assert_eq!(operate(&operator, &relay, &["accounts", "list"]).as_array().unwrap().len(), 1);
    assert!(operator.fail(&["relay", "accounts", "list"]).contains("no relay has run"));
}

#[test]
fn a_backup_restores_what_it_held_and_the_machines_bring_the_rest() {
    let world = world();
    let mut relay = world.relay();
    let [desk, laptop] = world.account(&relay, ["desk", "laptop"]);
    laptop.stop();
    desk.run(&["work", "start", "before the backup"]);
    sync(&[&desk]);
    let backup = world.folder("backup");
    operate(&desk, &relay, &["backup", backup.to_str().unwrap()]);
    desk.run(&["work", "start", "after the backup"]);
    sync(&[&desk]);
    desk.stop();

    let link = relay.link().to_owned();
    relay.stop();
    fs::remove_dir_all(relay.data()).unwrap();
    fs::rename(backup, relay.data()).unwrap();
    relay.start();
    assert_eq!(relay.link(), link);
    let rows = || laptop.json(&["work", "list"]).as_array().unwrap().len();
    laptop.up();
    sync(&[&laptop]);
    assert_eq!(rows(), 1);
    desk.up();
    sync(&[&desk, &laptop]);
    assert_eq!(rows(), 2);
}

#[test]
fn a_removed_machine_that_starts_first_after_a_restore_is_refused() {
    for how in ["by hand", "by the command", "to nothing"] {
        let (mut relay, backup, [desk, stolen]) = with_a_backup_from_before_a_removal();
        let database = relay.data().join("relay.db");
        if how == "by the command" {
            operate(&desk, &relay, &["restore", backup.to_str().unwrap(), "--yes"]);
        } else {
            let files = files_under(&relay.data())
                .into_iter()
                .filter(|file| file.file_stem() == database.file_stem());
            files.for_each(|file| fs::remove_file(file).unwrap());
        }
        if how == "by hand" {
            fs::copy(backup.join("relay.db"), database).unwrap();
        }
        relay.start();

        assert!(stolen.fail(&["sync", "wait"]).contains("was removed from the account"), "{how}");
        sync(&[&desk]);
        desk.fail(&["work", "show", "planted"]);
        assert!(!desk.run(&["notifications", "list"]).contains("back in"), "{how}");
    }
}

#[test]
fn the_first_machine_that_knows_tells_who_was_back_in_a_folder_that_went_back_whole() {
    let (mut relay, backup, [desk, stolen]) = with_a_backup_from_before_a_removal();
    fs::remove_dir_all(relay.data()).unwrap();
    fs::rename(backup, relay.data()).unwrap();
    relay.start();
    sync(&[&stolen]);
    relay.stop();
    relay.start();

    desk.up();

    assert!(notification(&desk, "stolen was back in the account for ").contains("It is out again"));
    assert!(stolen.fail(&["sync", "wait"]).contains("was removed from the account"));
}

#[test]
fn a_restore_is_refused_over_a_running_relay_or_another_relays_folder() {
    let world = world();
    let (relay, mut other, operator) =
        (world.relay(), world.relay_with("other", &[]), world.machine("operator"));
    let backup = world.folder("backup");
    operate(&operator, &relay, &["backup", backup.to_str().unwrap()]);
    other.stop();
    let restore = |from: &Path, relay: &Relay| {
        operator.fail(&[
            "relay",
            "restore",
            from.to_str().unwrap(),
            "--yes",
            "--data",
            relay.data().to_str().unwrap(),
        ])
    };
    assert!(restore(&backup, &relay).contains("another relay is using"));
    assert!(restore(&backup, &other).contains("a backup of another relay"));
    assert!(restore(&world.folder("empty"), &other).contains("is not a folder that"));
}

/// Everything is stopped, and the removed machine has a write to send and does not know.
fn with_a_backup_from_before_a_removal() -> (Relay, PathBuf, [Machine; 2]) {
    let world = world();
    let mut relay = world.relay();
    let [desk, stolen] = world.account(&relay, ["desk", "stolen"]);
    stolen.stop();
    let backup = world.folder("backup");
    operate(&desk, &relay, &["backup", backup.to_str().unwrap()]);
    desk.run(&["devices", "remove", "stolen", "--yes"]);
    desk.stop();
    relay.stop();
    stolen.run(&["work", "start", "Planted", "--id", "planted"]);
    (relay, backup, [desk, stolen])
}

#[test]
fn it_reports_health_in_public_metrics_in_private_and_logs_json_with_no_secret() {
    let (world, metrics) = (world(), free_address().to_string());
    let config = world.folder("etc").join("relay.toml");
    fs::write(&config, format!("metrics_listen = '{metrics}'\n[log]\nformat = 'json'\nlevel = 'trace'\n"))
        .unwrap();
    let mut relay = world.relay_with("relay", &["--config", config.to_str().unwrap()]);
    let desk = world.founder("desk", &relay);
    sync(&[&desk]);

    for path in ["/healthz", "/readyz"] {
        assert!(get(relay.address(), path).starts_with("HTTP/1.1 200"));
    }
    assert!(get(relay.address(), "/metrics").starts_with("HTTP/1.1 400"));
    let counts = get(&metrics, "/metrics");
    assert!(counts.contains("belfry_relay_connections{transport="), "{counts}");
    assert!(
        counts.contains("belfry_relay_append_seconds_count") && !counts.contains("append_seconds_count 0")
    );

    let token = relay.link().split(['#', '.']).rev().nth(1).unwrap().to_owned();
    let log = relay.stop();
    let message = |line| serde_json::from_str::<Value>(line).unwrap()["message"].clone();
    assert_eq!(log.lines().map(message).collect::<Vec<_>>().pop().unwrap(), "the relay has stopped");
    assert!(token.len() == 32 && !log.contains(&token));
}

#[test]
fn a_bad_frame_from_a_browser_is_answered_with_the_reason() {
    let (world, address) = (world(), free_address().to_string());
    let mut relay = Relay::new(world, "relay", &address, &["--public-url", "https://localhost"]);
    relay.start();
    assert!(get(&address, "/v1/viewer").contains("must pass on the Upgrade"));
    // Text frames with an all-zero mask: one that holds `{}`, and the start of one of 4 GiB.
    let frames: [(&[u8], _); 2] =
        [(b"\x81\x82\0\0\0\0{}", "malformed"), (b"\x81\xff\0\0\0\x01\0\0\0\0\0\0\0\0", "overLimit")];
    for (frame, reason) in frames {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let upgrade = "GET /v1/viewer HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                       Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
        stream.write_all(upgrade.as_bytes()).unwrap();
        read_until(&mut stream, "challenge");
        stream.write_all(frame).unwrap();
        read_until(&mut stream, &format!(r#"{{"refused":{{"{reason}""#));
    }
    relay.stop();
}

fn operate(operator: &Machine, relay: &Relay, args: &[&str]) -> Value {
    operator.json(&[&["relay"], args, &["--data", relay.data().to_str().unwrap()]].concat())
}

/// In plain HTTP. Returns the whole response.
pub(crate) fn get(address: &str, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn read_until(stream: &mut TcpStream, wanted: &str) {
    let (mut received, mut byte) = (Vec::new(), [0]);
    while !received.ends_with(wanted.as_bytes()) {
        let read = stream.read_exact(&mut byte);
        assert!(read.is_ok(), "no {wanted} in {}", String::from_utf8_lossy(&received));
        received.push(byte[0]);
    }
}
