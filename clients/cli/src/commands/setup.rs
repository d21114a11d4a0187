//! The guided way from an empty machine to a phone that rings. Each step looks first at what is there, so the
//! command can be repeated.

use std::{
    io::{IsTerminal, stdin},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use belfry_domain::settings::Source;
use belfry_node::{
    Home,
    actions::{account, devices, push, settings, status},
    serve::Node,
};
use belfry_sync_proto::Link;
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::{
    hooks::Installation,
    join::{Join, finish_joining, parse_link},
    pair::{Kind, Pair},
    push::{Push, verdict, was_taken},
    relay, runtime, service,
};
use crate::{
    client::{Claim, claim, is_listening},
    invocation::{Invocation, note},
    machine::service::Service,
};

/// Set this machine up: account, service, hooks, phone and a test push
///
/// It asks before each step, passes over what is done already, and can be run again at any time.
#[derive(Args)]
pub(crate) struct Setup {
    /// A link from `belfry pair machine` to join that account, or a relay's sign-up link to start one there
    ///
    /// With none, the account starts on a relay that runs on this machine.
    #[arg(conflicts_with = "Flags")]
    link: Option<String>,
    /// What to call this machine (at first, its host name)
    #[arg(long)]
    name: Option<String>,
    /// Leave these steps out
    #[arg(long, value_delimiter = ',', value_name = "STEP")]
    skip: Vec<Step>,
    /// Have the hooks record what agents cost, and refuse new turns at the monthly cap
    #[arg(long)]
    usage: bool,
    #[command(flatten, next_help_heading = "Embedded relay")]
    flags: relay::Flags,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Step {
    Account,
    Service,
    Hooks,
    Phone,
    /// The test push
    Push,
}

#[derive(Serialize)]
#[serde(tag = "state", content = "detail", rename_all = "lowercase")]
enum Outcome {
    Done(String),
    Skipped(String),
    Failed(String),
}

#[derive(Serialize)]
struct Taken {
    step: Step,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Setup {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        ensure!(
            cli.yes || stdin().is_terminal(),
            "there is no terminal to ask at; pass --yes to take every step"
        );
        let mut taken = Vec::new();
        for &step in Step::value_variants() {
            let outcome = match step {
                _ if self.skip.contains(&step) => Ok(skipped("as you asked")),
                // Nothing else makes sense after a link that did not work.
                Step::Account => Ok(self.account(cli)?),
                Step::Service => install_service(cli),
                Step::Hooks => self.install_hooks(cli),
                Step::Phone => add_phone(cli),
                Step::Push => test_push(cli),
            };
            let step = Taken {
                step,
                outcome: outcome.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}"))),
            };
            if !cli.json {
                cli.print(&step, Taken::describe)?;
            }
            taken.push(step);
            cli.disconnect();
        }
        let next = match is_listening(&Home::from_environment()?) {
            true => "`belfry ui` opens the board, and `belfry doctor` checks everything.",
            false => "The node is not running: start it with `belfry up`.",
        };
        cli.print(&taken, |_| format!("\n{next}"))?;
        let failed = taken.iter().any(|step| matches!(step.outcome, Outcome::Failed(_)));
        ensure!(!failed, "a step failed; mend that and run `belfry setup` again");
        Ok(())
    }

    fn account(&self, cli: &mut Invocation) -> Result<Outcome> {
        let before = cli.run(status::Show {})?;
        let is_alone = cli.run(devices::List {})?.len() == 1 || before.removed;
        let typed = match &self.link {
            None if before.relay.is_empty() => {
                cli.ask("Paste a link from `belfry pair machine` or from a relay, or press Enter to start a new account here:")?
            }
            given => given.clone(),
        };
        match (typed.as_deref().map(parse_link).transpose()?, typed) {
            (Some(Link::Pair { relay, .. }), _) if relay.hosts == before.relay && !is_alone => {
                finish_joining(cli)?
            }
            (Some(Link::Signup { relay, .. }), _) if relay.hosts == before.relay => {}
            (Some(Link::Pair { .. }), Some(link)) => drop(Join { link, name: self.name.clone() }.join(cli)?),
            (Some(link), _) if is_alone => {
                cli.client()?.online()?.run(account::UseRelay { link: link.to_string() })?
            }
            (Some(_), _) => {
                bail!("this account has a relay and other devices; move it with `belfry relay use LINK`")
            }
            (None, _) if before.relay.is_empty() || before.hosting => self.host(cli)?,
            (None, _) => {}
        }
        let mut status = cli.run(status::Show {})?;
        if let Some(name) = self.name.clone().filter(|name| !status.name.starts_with(name)) {
            status.name = cli.run(devices::Rename { id: status.device_id, name })?.name;
        }
        adopt_time_zone(cli)?;
        Ok(Outcome::Done(format!(
            "this machine is {}, with its relay at {}",
            status.name,
            status.relay.join(" and ")
        )))
    }

    /// Starts the embedded relay once, which makes it the account's and remembers its flags.
    fn host(&self, cli: &mut Invocation) -> Result<()> {
        cli.disconnect();
        let home = Home::from_environment()?;
        let Claim::Ours(lock) = claim(&home)? else {
            ensure!(
                self.flags == relay::Flags::default(),
                "the relay's flags can change only while the node is stopped"
            );
            return Ok(());
        };
        runtime()?.block_on(async {
            let node = Node::start(lock).await?;
            let embedded = relay::embed(&self.flags, &home, node.handle()).await?;
            node.run_until(async {}).await?;
            embedded.stop().await;
            Ok(())
        })
    }

    fn install_hooks(&self, cli: &mut Invocation) -> Result<Outcome> {
        let mut found = Installation::all(&Home::from_environment()?)?;
        found.retain(Installation::is_found);
        let names = found.iter().map(|each| each.status().agent).collect::<Vec<_>>().join(", ");
        let are_installed = found.iter().all(|each| each.status().installed);
        if found.is_empty() {
            return Ok(skipped("no coding agent is here yet; later, run `belfry hooks install`"));
        } else if !are_installed && !cli.agrees(&format!("Add Belfry's hooks to {names}?"))? {
            return Ok(skipped("later, run `belfry hooks install`"));
        }
        found.iter().map(|each| each.install(self.usage)).fold(Ok(()), Result::and)?;
        let needs = found.iter().flat_map(|each| each.status().needs).map(|need| format!("\nTo do: {need}."));
        Ok(Outcome::Done(format!("installed for {names}{}", needs.collect::<String>())))
    }
}

impl Taken {
    fn describe(&self) -> String {
        let step = self.step.to_possible_value().expect("every step is offered");
        let (state, detail) = match &self.outcome {
            Outcome::Done(detail) => ("done", detail),
            Outcome::Skipped(detail) => ("skipped", detail),
            Outcome::Failed(detail) => ("FAILED", detail),
        };
        format!("{:<9}{state:<9}{}", step.get_name(), detail.replace('\n', &format!("\n{:18}", "")))
    }
}

/// Days, months and quiet hours need one zone for the whole account.
fn adopt_time_zone(cli: &mut Invocation) -> Result<()> {
    let key = String::from("general.timeZone");
    let is_unset =
        cli.run(settings::Get { key: key.clone(), layers: Default::default() })?.source == Source::Default;
    if let Some(zone) = jiff::tz::TimeZone::system().iana_name().filter(|_| is_unset) {
        cli.run(settings::Set { key, value: zone.into(), version: None, place: Default::default() })?;
    }
    Ok(())
}

fn install_service(cli: &mut Invocation) -> Result<Outcome> {
    let home = Home::from_environment()?;
    let service = Service::of(home.path())?;
    Ok(if service.is_current() && is_listening(&home) {
        Outcome::Done("it is installed and running".into())
    } else if !service.is_available() {
        skipped("this session has no systemd or launchd to run it; keep `belfry up` running yourself")
    } else if cli.agrees("Keep Belfry running in the background?")? {
        Outcome::Done(service::install(cli)?.describe())
    } else {
        skipped("later, run `belfry service install`")
    })
}

fn add_phone(cli: &mut Invocation) -> Result<Outcome> {
    if let Some(route) = ringing(cli.run(push::Routes {})?) {
        return Ok(Outcome::Done(format!("{route} gets pushes")));
    } else if !stdin().is_terminal() || !cli.agrees("Set up a phone now?")? {
        return Ok(skipped("at a terminal, run `belfry pair phone` or `belfry push add`"));
    }
    if cli.run(status::Show {})?.relay_pin.is_some() {
        note(SELF_SIGNED);
        if let Some(url) =
            cli.ask("Paste the address that the Bark app shows, or an ntfy topic's; or press Enter to skip:")?
        {
            let is_bark = url.contains("day.app")
                || (!url.contains("ntfy") && cli.agrees("Is that a Bark address?")?);
            let service = if is_bark { push::Ringer::Bark } else { push::Ringer::Ntfy };
            Push::Add { service, url, name: None, key: None }.run(cli)?;
            cli.ask("Press Enter when the app is ready.")?;
            return Ok(Outcome::Done("the app can ring the phone".into()));
        }
        return Ok(skipped("`belfry pair phone` says how to give the relay a trusted address"));
    }
    let phone = Pair { kind: Kind::Phone, native: false }.pair(cli)?;
    note(&format!("paired {}; now allow notifications on it", phone.name));
    let registered = |node: &mut crate::client::Client| Ok(ringing(node.run(push::Routes {})?));
    Ok(Outcome::Done(
        match cli.client()?.wait_for(Some(PHONE_PATIENCE), |event| event.kind == "pushRoute", registered)? {
            Some(route) => format!("{route} gets pushes"),
            None => format!("{} is paired, and has not allowed notifications yet", phone.name),
        },
    ))
}

fn test_push(cli: &mut Invocation) -> Result<Outcome> {
    if ringing(cli.run(push::Routes {})?).is_none() {
        return Ok(skipped("no phone gets pushes yet"));
    } else if !cli.agrees("Send a test push?")? {
        return Ok(skipped("later, run `belfry push test`"));
    }
    let entries = super::push::test(cli.client()?, None)?;
    let verdicts = entries.iter().map(verdict).collect::<Vec<_>>().join("\n");
    Ok(if entries.iter().all(was_taken) { Outcome::Done(verdicts) } else { Outcome::Failed(verdicts) })
}

/// The name of a route that can be pushed to.
fn ringing(routes: Vec<push::RouteSummary>) -> Option<String> {
    routes.into_iter().find(|route| route.service.is_some()).map(|route| route.name)
}

fn skipped(why: &str) -> Outcome {
    Outcome::Skipped(why.into())
}

const SELF_SIGNED: &str = "this relay's certificate is self-signed, so an iPhone will not open the web app from it. \
    With no domain and no Apple account, the free Bark or ntfy app can ring the phone.";
/// Long enough to add the app to the Home Screen and allow notifications.
const PHONE_PATIENCE: Duration = Duration::from_secs(180);
