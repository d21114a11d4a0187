//! The checks of this machine, and of the phones.

use belfry_domain::notifications::delivery::State;
use belfry_node::{
    Home,
    actions::{
        push::{self, LogEntry, RouteSummary},
        status::{CheckStore, Status},
    },
};

use super::Check;
use crate::{
    commands::{hooks::Installation, push::was_taken},
    duration::ago,
    invocation::Invocation,
    machine::service::Service,
};

pub(super) fn node(home: &Home, is_running: bool) -> Vec<Check> {
    let service = Service::of(home.path()).ok().filter(Service::is_installed);
    let node = match (is_running, &service) {
        (true, _) => Check::ok("node", "running"),
        (false, Some(_)) => Check::fail(
            "node",
            "stopped",
            "`belfry logs` may say why; `belfry service install` starts it again",
        ),
        (false, None) => Check::fail(
            "node",
            "stopped, so nothing syncs or rings",
            "run `belfry service install`, or `belfry up`",
        ),
    };
    let service = match service {
        Some(service) if service.is_current() => Check::ok("service", "installed"),
        Some(_) => {
            Check::warn("service", "it runs another copy of Belfry", "run `belfry service install` again")
        }
        None => Check::warn(
            "service",
            "not installed, so the node does not start by itself",
            "run `belfry service install`",
        ),
    };
    vec![node, service]
}

/// Counts only, since a file's name and its faults may say too much to paste.
pub(super) fn linked_files(cli: &mut Invocation) -> Option<Check> {
    let files =
        cli.run(belfry_node::actions::linked_files::List {}).ok().filter(|files| !files.is_empty())?;
    let held = files.iter().filter(|file| file.problem.is_some() || file.waiting > 0).count();
    Some(match held {
        0 => Check::ok("linked files", format!("{} in step", files.len())),
        _ => Check::warn(
            "linked files",
            format!("{held} of {} held up", files.len()),
            "run `belfry settings links`",
        ),
    })
}

pub(super) fn store(cli: &mut Invocation) -> Check {
    match cli.run(CheckStore {}) {
        Ok(faults) if faults.is_empty() => Check::ok("store", "sound, and takes writes"),
        Ok(faults) => Check::fail("store", format!("damaged: {}", faults.join("; ")), REBUILD),
        Err(error) => Check::fail(
            "store",
            format!("{error:#}"),
            format!("check the disk's space and permissions, or {REBUILD}"),
        ),
    }
}

/// What was set aside is counted and not quoted, since it names the user's documents.
pub(super) fn sync(status: &Status, is_running: bool) -> Vec<Check> {
    let mut checks = Vec::new();
    match (&status.problem, status.connected) {
        _ if status.relay.is_empty() => {}
        (Some(problem), _) if status.removed => {
            checks.push(Check::fail("sync", problem, "join again with `belfry setup LINK`"))
        }
        _ if !is_running => {}
        _ if let Some(no_room) = &status.no_room => {
            checks.push(Check::fail("sync", no_room, "nothing is lost, and sync resumes once there is room"))
        }
        (_, true) => checks.push(Check::ok("sync", "connected")),
        (problem, false) => checks.push(Check::fail(
            "sync",
            problem.as_deref().unwrap_or("not connected yet"),
            "mend the relay's checks above; the node keeps trying, and loses nothing meanwhile",
        )),
    }
    let (set_aside, waiting) = (status.set_aside.len(), status.waiting.len());
    if set_aside + waiting > 0 {
        checks.push(Check::warn(
            "changes",
            format!("{set_aside} set aside as damaged, and {waiting} waiting for an earlier change"),
            "bring every machine online with the same version of Belfry; `belfry status --json` names them",
        ));
    }
    checks
}

pub(super) fn hooks(home: &Home) -> Vec<Check> {
    let statuses =
        Installation::all(home).unwrap_or_default().iter().map(Installation::status).collect::<Vec<_>>();
    let checks = statuses.into_iter().filter(|status| status.found).map(|status| {
        let (name, fix) = (format!("hooks {}", status.agent), status.needs.join("; "));
        match (status.installed, fix.is_empty()) {
            (true, true) => Check::ok(name, "installed"),
            (true, false) => Check::fail(name, "installed, but not all will run", fix),
            (false, _) => Check::warn(name, "not installed", fix),
        }
    });
    let none =
        || Check::warn("hooks", "no coding agent was found", "install one, then run `belfry hooks install`");
    Some(checks.collect::<Vec<_>>()).filter(|checks| !checks.is_empty()).unwrap_or_else(|| vec![none()])
}

/// With `ring`, sends a real push along each route that the user has added.
pub(super) fn pushes(cli: &mut Invocation, ring: bool) -> Vec<Check> {
    let routes = cli.run(push::Routes {}).unwrap_or_default();
    if routes.is_empty() {
        return vec![Check::warn(
            "push",
            "no phone gets pushes",
            "run `belfry pair phone`, or `belfry push add`",
        )];
    }
    let tested = ring.then(|| crate::commands::push::test(cli.client()?, None));
    let entries =
        tested.and_then(Result::ok).or_else(|| cli.run(push::Log { limit: None }).ok()).unwrap_or_default();
    let was_tried = |entry: &&LogEntry| !matches!(entry.state, State::Suppressed | State::Cancelled);
    let latest =
        |route: &RouteSummary| entries.iter().filter(was_tried).find(|entry| entry.route == route.name);
    routes.iter().map(|route| push_route(route, latest(route))).collect()
}

fn push_route(route: &RouteSummary, latest: Option<&LogEntry>) -> Check {
    let name = format!("push {}", route.name);
    let renew = match route.service.as_deref() {
        Some("bark" | "ntfy") => {
            "check the address in the app, then `belfry push remove` it and `belfry push add` it again"
        }
        Some("apns") => {
            "check the relay's [push] settings for APNs, then open the app, which registers again"
        }
        _ => "open Belfry on the phone, and allow notifications",
    };
    match (&route.problem, latest) {
        (_, Some(entry)) if was_taken(entry) && route.problem.is_none() => {
            Check::ok(name, format!("accepted by {} {}", entry.service, ago(Some(entry.at))))
        }
        (Some(problem), _) => Check::fail(name, problem, renew),
        (None, Some(entry)) => Check::fail(
            name,
            entry.reason.as_deref().unwrap_or("the relay has not reported on the push"),
            renew,
        ),
        (None, None) => {
            Check::warn(name, "not tried", "run `belfry push test` once the relay can be reached")
        }
    }
}

const REBUILD: &str = "stop the node, move its folder aside, and join again with `belfry setup LINK`";
