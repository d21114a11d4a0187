//! Commands beside a node that does not answer, and beside each other.

use std::{io::Read, process::Stdio};

use belfry_tests::harness::{Machine, Process};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    work::{row_in, running, show},
    world,
};

#[test]
fn every_command_names_a_suspended_node_and_leaves_nothing_to_happen_later() {
    let a = running();
    a.run(&["work", "start", "Keep me", "--id", "row"]);
    let pid = signal(&a, Signal::STOP);
    for args in [
        &["status"][..],
        &["sync", "wait", "--timeout", "2s"],
        &["work", "delete", "row", "--yes"],
        &["work", "list", "--watch"],
        &["work", "ask", "Go?", "--wait", "--id", "row"],
        &["pair", "machine"],
        &["watch"],
        &["up"],
    ] {
        assert_names(a.spawn(args), pid);
    }
    let mut doctor = a.spawn(&["doctor", "--json"]);
    let check = doctor.json()["checks"][0].take();
    assert_eq!([&check["name"], &check["state"]], ["node", "fail"]);
    assert!(check["fix"].as_str().unwrap().contains(&format!("kill -CONT {pid}")), "{check}");

    signal(&a, Signal::CONT);
    assert_eq!(show(&a, "row")["phase"], "working");
}

#[test]
fn a_wait_goes_on_until_its_node_is_suspended() {
    let a = running();
    a.run(&["work", "start", "Release", "--id", "row"]);
    let (mut pair, _) = a.invite("machine");
    let mut asking = a.spawn(&["work", "ask", "Go?", "--wait", "--id", "row"]);
    row_in(&a, "row", "needs_you");

    // The relay in `b` cannot answer, so this is a call that takes longer than any silence is borne.
    let b = running();
    let c = world().machine("c");
    c.join(&b).up();
    signal(&b, Signal::STOP);
    let error = c.fail(&["sync", "wait", "--timeout", "9s"]);
    assert!(error.contains("not in sync") && !error.contains("process"), "{error}");
    assert!(pair.is_running() && asking.is_running());

    let pid = signal(&a, Signal::STOP);
    assert_names(pair, pid);
    assert_names(asking, pid);
}

#[test]
fn a_suspended_node_is_named_when_its_socket_takes_no_more_connections() {
    let a = running();
    let socket = a.status()["socket"].as_str().unwrap().to_owned();
    let pid = signal(&a, Signal::STOP);
    let address = socket2::SockAddr::unix(&socket).unwrap();
    let connect = || {
        let socket = socket2::Socket::new(socket2::Domain::UNIX, socket2::Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        socket.connect(&address)
    };
    assert!((0..100_000).any(|_| connect().is_err()));
    assert_names(a.spawn(&["status"]), pid);
}

#[test]
fn a_tracked_command_runs_beside_a_suspended_node_and_its_row_comes_right() {
    let a = running();
    let mut watch = a.rpc().watch();
    signal(&a, Signal::STOP);
    let mut run = a.spawn(&["run", "--title", "Build", "--", "sh", "-c", "echo $BELFRY_WORK_ID; exit 3"]);
    let id = run.line();
    assert_eq!(run.wait().code(), Some(3));
    assert!(run.errors().contains("will be written later"), "{}", run.errors());

    signal(&a, Signal::CONT);
    let row =
        watch.changed(|change| change["id"] == id && change["value"]["phase"] == "failed")["value"].take();
    assert_eq!(row["title"], "Build");
    assert!(row.to_string().contains("Exited with status 3"), "{row}");
}

#[test]
fn a_command_whose_output_is_not_read_holds_up_no_other() {
    let a = running();
    a.rpc().pipeline("work.start", (0..1000).map(|row| json!({ "title": format!("Row {row}") })));
    a.stop();
    let mut list = a.command(&["work", "list", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = list.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();

    a.run(&["work", "start", "Meanwhile"]);
    assert!(list.try_wait().unwrap().is_none(), "the list should be more than a pipe holds");
    drop(output);
    assert!(list.wait().unwrap().success());
}

#[test]
fn a_node_whose_log_is_not_read_goes_on() {
    let a = world().machine("a");
    a.run(&["settings", "set", "developer.logLevel", "verbose"]);
    let mut up = a.command(&["up", "--listen", "127.0.0.1:0"]);
    let mut node = up.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    node.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    // Each is logged, which is more than a pipe holds.
    let title = "word ".repeat(800);
    let all_worked = (0..40).all(|_| a.feed(&["work", "start", &title], b"").status.success());
    node.kill().unwrap();
    node.wait().unwrap();
    assert!(all_worked);
}

/// Returns the node's process id.
pub(crate) fn signal(machine: &Machine, signal: Signal) -> u32 {
    let node = machine.node();
    let node = node.as_ref().unwrap();
    node.signal(signal);
    node.id()
}

#[track_caller]
fn assert_names(mut command: Process, pid: u32) {
    let (status, error) = (command.wait(), command.errors());
    assert_eq!(status.code(), Some(1), "{error}");
    assert!(error.contains("suspended") && error.contains(&format!("kill -CONT {pid}")), "{error}");
}
