//! The hook that agents call. Whatever happens, it ends soon, exits 0, and prints only to deliver an answer,
//! or with `--usage` to refuse a turn at the monthly cap.

use std::{
    env,
    ffi::OsString,
    io::{self, Read},
    process::exit,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use belfry_agents::{Agent, Reply, Report};
use belfry_domain::{
    presence::Presence,
    work::{Event, Place},
};
use belfry_node::{
    Home,
    actions::{
        presence, usage,
        work::{self, Taken},
    },
    host::process,
};
use clap::Args;
use jiff::Timestamp;

use super::work::place_of;
use crate::{
    client::{
        Client, Stalled,
        courier::{self, Sent},
        is_listening,
    },
    invocation::write_line,
};

/// Record an event from a coding agent, read from standard input
///
/// Agents call this once `belfry hooks install` has set it up. It always exits 0.
#[derive(Args)]
pub(crate) struct Hook {
    /// claude, codex, gemini or opencode; then --pid=PID, the agent's process
    #[arg(value_name = "AGENT", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Hook {
    /// The hook, if that is how this process was started. It bypasses the parser of arguments, whose exit status
    /// for a mistake, 2, is the one that makes an agent block.
    pub(crate) fn invoked() -> Option<Self> {
        let mut words = env::args_os().skip(1);
        let hook = words.next().filter(|word| word == "hook").map(|_| Self { words: words.collect() })?;
        (!hook.has("--help") && !hook.has("-h")).then_some(hook)
    }

    pub(crate) fn run(self) -> ! {
        std::panic::set_hook(Box::new(|_| exit(0)));
        _ = self.serve(&Deadline::start());
        exit(0)
    }

    fn serve(&self, deadline: &Deadline) -> Result<()> {
        let (at, began) = (Timestamp::now(), Instant::now());
        let input = read_input()?;
        let agent = self.words().find_map(Agent::named).context("no such agent")?;
        let home = Home::from_environment()?;
        if self.has("--usage") && agent.begins_turn(&input) {
            let budget = courier::in_time(&home, began + DELIVERY, |client| client.run(usage::Check {}));
            if let Some(refusal) = budget.ok().and_then(|budget| budget.refusal) {
                return write_line(&agent.refusal(&refusal).to_string());
            }
        }
        let request_id = format!("{:012x}", rand::random::<u64>() >> 16);
        let Some(Report { chat, folder, event, reply }) = agent.read(&input, &request_id) else {
            return Ok(());
        };

        let unattended = is_unattended(agent);
        let reply = reply.map(|mut reply| {
            reply.hides_prompt |= unattended;
            reply
        });
        // Only a running node can bring an answer.
        let reply = reply.filter(|_| is_listening(&home));
        let only_if_away = reply.as_ref().is_some_and(|reply| reply.hides_prompt);
        let waiter = reply.as_ref().and_then(|_| process::own());
        let (asks, options) = match &event {
            Event::Asked(request) => (request.asks().collect(), request.options()),
            _ => Default::default(),
        };
        let place = Place {
            agent: Some(agent.name().into()),
            process: self.agent_pid(agent).and_then(process::identify),
            ..folder.as_deref().map(place_of).unwrap_or_default()
        };
        let observe = work::Observe {
            id: chat.clone(),
            event,
            place,
            waiter: waiter.clone(),
            only_if_away,
            unattended,
        };
        let patience = if reply.is_some() && !only_if_away { QUIET_DELIVERY } else { DELIVERY };
        let sent = courier::send(&home, work::Report::Observe(observe), at, began + patience)?;

        let (Sent::Delivered, Some(reply), Some(waiter)) = (sent, reply, waiter) else { return Ok(()) };
        let mut client = Client::new(home);
        if self.has("--acknowledge") {
            write_line("")?;
        }
        match wait(&mut client, &work::Take { id: chat.clone(), asks, options }, &reply, deadline)? {
            Taken::Answers(answers) => {
                write_line(&reply.output(&answers).context("no decision")?.to_string())
            }
            Taken::NotYet | Taken::Never => client.run(work::Release { id: chat, waiter }),
        }
    }

    /// Never simply the parent process, which may be a shell that ends with the hook.
    fn agent_pid(&self, agent: Agent) -> Option<i32> {
        let announced = env::var("CLAUDE_PID").ok().filter(|_| agent == Agent::Claude);
        announced
            .as_deref()
            .or_else(|| self.words().find_map(|word| word.strip_prefix("--pid=")))?
            .parse()
            .ok()
    }

    fn has(&self, flag: &str) -> bool {
        self.words().any(|word| word == flag)
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter_map(|word| word.to_str())
    }
}

/// Ends the process quietly unless it is renewed in time, whatever the main thread is stuck on.
struct Deadline(mpsc::Sender<Duration>);

impl Deadline {
    fn start() -> Self {
        let (sender, renewals) = mpsc::channel();
        std::thread::spawn(move || {
            let mut wait = OWN_WORK;
            while let Ok(next) = renewals.recv_timeout(wait + PATIENCE) {
                wait = next;
            }
            exit(0)
        });
        Self(sender)
    }

    /// Allows for a `wait` that is meant, and the usual patience after it.
    fn renew(&self, wait: Duration) {
        _ = self.0.send(wait);
    }
}

fn read_input() -> io::Result<Vec<u8>> {
    let (mut stdin, mut input) = (io::stdin().lock(), Vec::new());
    (&mut stdin).take(INPUT_BYTES).read_to_end(&mut input)?;
    // An agent may take a pipe that is closed early for a failure.
    io::copy(&mut stdin, &mut io::sink())?;
    Ok(input)
}

/// Under `claude -p` or an SDK there is no person at a prompt, and a script is waiting.
fn is_unattended(agent: Agent) -> bool {
    agent == Agent::Claude && env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|entry| entry.starts_with("sdk"))
}

/// Only a person who is away can spare their prompt.
fn may_wait(client: &mut Client, reply: &Reply) -> Result<bool> {
    Ok(client.node_is_running()?
        && (!reply.hides_prompt || client.run(presence::Show {})?.state == Presence::Away))
}

fn wait(client: &mut Client, take: &work::Take, reply: &Reply, deadline: &Deadline) -> Result<Taken> {
    let (tick, grace) =
        if reply.hides_prompt { (PRESENCE_TICK, Duration::ZERO) } else { (QUIET_TICK, RESTART) };
    let (began, mut in_vain_since) = (Instant::now(), None);
    while began.elapsed() < LONGEST_WAIT {
        deadline.renew(tick);
        let check = |client: &mut Client| {
            let taken = client.run(take.clone())?;
            in_vain_since =
                if may_wait(client, reply)? { None } else { in_vain_since.or(Some(Instant::now())) };
            let is_over =
                taken != Taken::NotYet || in_vain_since.is_some_and(|since| since.elapsed() >= grace);
            Ok(is_over.then_some(taken))
        };
        match client.wait_for(Some(tick), |event| event.id == take.id, check) {
            Ok(None) => {}
            Ok(Some(taken)) => {
                deadline.renew(Duration::ZERO);
                return Ok(taken);
            }
            Err(error)
                if error.is::<Stalled>()
                    && in_vain_since.get_or_insert_with(Instant::now).elapsed() < grace => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Taken::NotYet)
}

/// Half of the time-out that the agent is given, which leaves the other half for the spool.
const DELIVERY: Duration = Duration::from_millis(1500);
/// For a request whose prompt is usable meanwhile. Once spooled, it can be answered only there.
const QUIET_DELIVERY: Duration = Duration::from_secs(5);
/// For a hook's own work, up to the spool. It is long, since to end here would lose the event on a busy machine.
const OWN_WORK: Duration = Duration::from_secs(8);
/// For any one step of a wait: far more than a slow disk needs.
const PATIENCE: Duration = Duration::from_secs(2);
/// An hour short of that time-out for a request.
const LONGEST_WAIT: Duration = Duration::from_hours(23);
/// How soon a hidden prompt comes back when the person does.
const PRESENCE_TICK: Duration = Duration::from_millis(500);
/// How often a hook that is in nobody's way makes sure that the node still responds.
const QUIET_TICK: Duration = Duration::from_mins(5);
/// How long such a hook waits for a stopped or suspended node to come back.
const RESTART: Duration = Duration::from_mins(1);
/// Above any tool result that a model could be given. A larger event is ignored.
const INPUT_BYTES: u64 = 256 << 20;
