use anyhow::{Context, Result, bail};
use belfry_node::actions::{devices::Device, pairing, status};
use belfry_sync_proto::{Role, limits::PAIRING_LIFETIME};
use clap::{Args, ValueEnum};

use crate::{
    invocation::{Invocation, note, write_line},
    qr, table,
};

/// Show a QR code and link that add one device, and wait until it has joined
#[derive(Args)]
pub(crate) struct Pair {
    pub(crate) kind: Kind,
    /// The phone runs the native iOS app, which needs no trusted HTTPS address
    #[arg(long)]
    pub(crate) native: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Kind {
    /// Another computer, which gets all the account's data
    Machine,
    /// A phone, which shows the board, rings and answers
    Phone,
    /// A browser elsewhere, which shows the board and answers
    Browser,
}

impl Pair {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let device = self.pair(cli)?;
        if cli.json { Ok(()) } else { cli.done(&format!("Paired {}.", device.name)) }
    }

    pub(crate) fn pair(self, cli: &mut Invocation) -> Result<Device> {
        let (kind, next_step) = match self.kind {
            Kind::Machine => (Role::Machine, "On the other machine, run:\n\n  belfry join '{link}'"),
            Kind::Phone => (Role::Phone, "Scan this with the phone's camera, or open:\n\n  {link}"),
            Kind::Browser => (Role::Browser, "In the other browser, open:\n\n  {link}"),
        };
        // A program that asks for JSON may be one that checks the link's pin itself.
        if !cli.json && !self.native && cli.run(status::Show {})?.relay_pin.is_some() {
            match self.kind {
                Kind::Phone => bail!(NO_TRUSTED_ADDRESS),
                Kind::Browser => note(BROWSER_WILL_WARN),
                Kind::Machine => {}
            }
        }
        let invitation = cli.client()?.online()?.run(pairing::Invite { kind })?;
        if let Some(picture) = qr::render(&invitation.link, table::terminal_columns()).filter(|_| !cli.json) {
            write_line(&picture)?;
        }
        cli.print(&invitation, |invitation| {
            let (step, minutes) =
                (next_step.replace("{link}", &invitation.link), PAIRING_LIFETIME.as_secs() / 60);
            format!(
                "{step}\n\nCode: {}\nIt works once, within {minutes} minutes. Waiting...",
                invitation.code
            )
        })?;
        await_joiner(cli, &invitation.code)
    }
}

fn await_joiner(cli: &mut Invocation, code: &str) -> Result<Device> {
    let (wait, joiner) = (|| pairing::Wait { code: code.into() }, || pairing::Joiner { code: code.into() });
    if let Err(expiry) = cli.run(wait()) {
        let status = cli.run(status::Show {})?;
        if let Some(problem) = status.problem.filter(|_| status.removed) {
            bail!(problem);
        }
        let Some(late) = cli.run(joiner())? else { return Err(expiry) };
        // One that is connected is still fetching, and one that never was is about to be struck off.
        let is_gone = !late.online && late.last_seen_at.is_some();
        if is_gone || cli.run(wait()).is_err() {
            let name = late.name;
            match cli.run(joiner())? {
                Some(_) => {
                    bail!("{name} was added, but has not finished joining; run `belfry up` on both machines")
                }
                None => bail!("{name} never finished joining, and has been struck off; pair again"),
            }
        }
    }
    cli.run(joiner())?.context("the device was removed as soon as it had joined")
}

const NO_TRUSTED_ADDRESS: &str = "\
an iPhone opens the app only from a trusted HTTPS address, and this relay's
certificate is self-signed. Give it one, then pair again:

  Behind a tunnel or proxy, such as Tailscale Serve:
    belfry up --public-url https://NAME
  On a server with a public name:
    belfry up --domain NAME
  Or move to a relay that has one:
    belfry relay use LINK

To be rung without one, but not to answer, install Bark or ntfy on the phone:
    belfry push add bark URL
    belfry push add ntfy URL

If you have built the native app in clients/ios:
    belfry pair phone --native";

const BROWSER_WILL_WARN: &str = "\
This relay's certificate is self-signed, so the browser will warn of it and cannot
tell it from an impostor. Go on only on a network that you trust. With
`belfry up --public-url URL` or `--domain NAME` there is no warning.";
