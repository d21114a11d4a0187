//! Tries each part for real, and says how to mend what fails.

mod checks;
mod relay;

use std::path::Path;

use anyhow::{Result, ensure};
use belfry_domain::redaction::redact;
use belfry_node::{
    Home,
    actions::{devices, status},
};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    client::{Stalled, is_listening},
    duration::ago,
    invocation::Invocation,
};

/// Check the node, the store, the relay, the hooks and each phone, and say how to mend what fails
///
/// The report holds no key, link, address, path of yours, or text of your work, so it is safe to paste.
#[derive(Args)]
pub(crate) struct Doctor {
    /// Ring no phone; show how the last push to each one ended
    #[arg(long)]
    no_push: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    version: &'static str,
    platform: String,
    ok: bool,
    checks: Vec<Check>,
    last_sync_at: Option<Timestamp>,
    pending: Option<u64>,
    devices: Vec<devices::Device>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    state: State,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// Belfry works, but not as well as it could.
    Warn,
    Fail,
}

impl Doctor {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let home = Home::from_environment()?;
        let is_running = is_listening(&home);
        let (mut checks, status, devices) = match cli
            .run(status::Show {})
            .map_err(anyhow::Error::downcast::<Stalled>)
        {
            // Each further call would wait for it again.
            Err(Ok(stalled)) => (vec![Check::fail("node", stalled.cause(), stalled.fix())], None, Vec::new()),
            status => {
                let mut checks = checks::node(&home, is_running);
                checks.push(checks::store(cli));
                (checks, status.ok(), cli.run(devices::List {}).unwrap_or_default())
            }
        };
        let mut is_reachable = false;
        if let Some(status) = &status {
            let probe = relay::Probe::run(status, is_running)?;
            is_reachable = probe.succeeded();
            checks.extend(probe.checks());
            checks.extend(checks::sync(status, is_running));
        }
        checks.extend(checks::hooks(&home));
        if status.is_some() {
            checks.extend(checks::linked_files(cli));
            checks.extend(checks::pushes(cli, is_reachable && !self.no_push));
        }

        let hosts = status.as_ref().map_or(&[][..], |status| &status.relay);
        for text in checks.iter_mut().flat_map(|check| check.fix.iter_mut().chain([&mut check.detail])) {
            *text = anonymise(text, home.path(), hosts);
        }
        let report = Report {
            version: env!("CARGO_PKG_VERSION"),
            platform: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            ok: checks.iter().all(|check| check.state != State::Fail),
            checks,
            last_sync_at: status.as_ref().and_then(|status| status.last_sync_at),
            pending: status.map(|status| status.pending),
            devices,
        };
        cli.print(&report, Report::describe)?;
        ensure!(report.ok, "some checks failed; the fix for each is above");
        Ok(())
    }
}

impl Check {
    fn ok(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), state: State::Ok, detail: detail.into(), fix: None }
    }

    fn warn(name: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Warn, fix: Some(fix.into()), ..Self::ok(name, detail) }
    }

    fn fail(name: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Fail, ..Self::warn(name, detail, fix) }
    }
}

impl Report {
    fn describe(&self) -> String {
        let width = self.checks.iter().map(|check| check.name.chars().count()).max().unwrap_or(0);
        let mut lines = vec![format!("Belfry {} on {}\n", self.version, self.platform)];
        for Check { name, state, detail, fix } in &self.checks {
            let state = match state {
                State::Ok => "ok",
                State::Warn => "warn",
                State::Fail => "FAIL",
            };
            lines.push(format!("{state:<6}{name:<width$}  {detail}"));
            lines.extend(fix.iter().map(|fix| format!("{:<6}{:<width$}  Fix: {fix}", "", "")));
        }
        if let Some(pending) = self.pending {
            lines.push(format!("\nLast sync {}, with {pending} changes pending.\n", ago(self.last_sync_at)));
            lines.push(super::devices::list(&self.devices));
        }
        lines.join("\n")
    }
}

/// Takes out what says who or where the user is.
fn anonymise(text: &str, home: &Path, relay: &[String]) -> String {
    let mut text = redact(text).replace(&*home.to_string_lossy(), "$BELFRY_HOME");
    if let Some(user) = std::env::home_dir().filter(|user| user.parent().is_some()) {
        text = text.replace(&*user.to_string_lossy(), "~");
    }
    for address in relay {
        let is_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
        let host = address.rsplit_once(':').filter(is_port).map_or(&**address, |(host, _)| host);
        text = text.replace(host.trim_matches(['[', ']']), "<relay>");
    }
    text
}
