use std::{
    ffi::OsString,
    io::{self, ErrorKind},
    os::unix::process::ExitStatusExt,
    process::{self, Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use anyhow::Result;
use belfry_domain::{ids::Family, work::Place};
use belfry_node::{
    Home,
    actions::work::{self, Report},
    host,
};
use clap::Args;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::{emulate_default_handler, signal_name},
};

use super::work::{NewRow, place};
use crate::{
    client::courier::{self, Sent},
    invocation::{Invocation, tell},
};

/// Run a command as a row that ends Done or Failed
///
/// The command keeps the terminal and gets the signals, and its exit status becomes this one's.
#[derive(Args)]
pub(crate) struct Run {
    /// [default: the command line]
    #[arg(long)]
    title: Option<String>,
    #[command(flatten)]
    row: NewRow,
    #[command(flatten)]
    setup: super::presets::Setup,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let title = self.title.unwrap_or_else(|| words.join(" "));
        let mut start = self.row.start(title, Place { process: host::process::own(), ..place() })?;
        start.parent = start.parent.map(|typed| cli.whole_id(Family::Row, typed.clone()).unwrap_or(typed));
        let mut command = Command::new(&self.command[0]);
        let dropped = self.setup.apply(cli, &mut command)?;
        // Named here, since the command needs its row's id even if the node does not answer.
        let id = start.id.get_or_insert_with(|| format!("{:020x}", rand::random::<u128>() >> 48)).clone();
        let id = track(Report::Start(start)).then_some(id);
        if let Some((id, dropped)) = id.clone().zip(dropped) {
            track(Report::Note(work::Note { id, text: format!("The launch {dropped}") }));
        }

        command.args(&self.command[1..]).envs(id.iter().map(|id| ("BELFRY_WORK_ID", id)));
        let outcome = command.spawn().and_then(attend);
        let (code, failure) = match &outcome {
            Ok(status) => describe(*status),
            Err(error) => {
                let failure = format!("cannot run {:?}: {error}", words[0]);
                tell("error", &failure);
                (if error.kind() == ErrorKind::NotFound { 127 } else { 126 }, Some(failure))
            }
        };
        if let Some(id) = id {
            track(Report::Exit(work::Exit { id, failure }));
        }
        // A shell stops a script or a loop only if its command died of the Ctrl-C itself.
        if outcome.is_ok_and(|status| status.signal() == Some(SIGINT)) {
            emulate_default_handler(SIGINT)?;
        }
        process::exit(code)
    }
}

/// Says whether the row is or will be written. The command matters more, so a failure here is only reported.
fn track(report: Report) -> bool {
    let send =
        || courier::send(&Home::from_environment()?, report, Timestamp::now(), Instant::now() + DELIVERY);
    let sent = send();
    match &sent {
        Ok(Sent::Delivered) => {}
        Ok(Sent::Spooled(cause)) => tell("warning", &format!("the row will be written later: {cause:#}")),
        Err(error) => tell("warning", &format!("the row was not written: {error:#}")),
    }
    sent.is_ok()
}

/// Passes signals on until the child ends.
fn attend(mut child: Child) -> io::Result<ExitStatus> {
    // Only now, so that the child has inherited what was being ignored, as under `nohup`.
    let mut signals =
        SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for origin in signals.wait().filter(|origin| origin.signal != SIGCHLD) {
            // The terminal sends its keys' signals to the child as well, and a second would mean more.
            let is_from_keys = matches!(origin.signal, SIGINT | SIGQUIT) && origin.process.is_none();
            if let Some(signal) = Signal::from_named_raw(origin.signal).filter(|_| !is_from_keys) {
                _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

/// The status as a shell gives it, and in words if it is a failure.
fn describe(status: ExitStatus) -> (i32, Option<String>) {
    match (status.code().unwrap_or(1), status.signal()) {
        (_, Some(signal)) => {
            (128 + signal, Some(format!("Killed by {}", signal_name(signal).unwrap_or("a signal"))))
        }
        (code, None) => (code, (code != 0).then(|| format!("Exited with status {code}"))),
    }
}

/// How long a row may hold up its command, at the start and again at the end.
const DELIVERY: Duration = Duration::from_secs(3);
