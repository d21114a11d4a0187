//! Three relays on one PostgreSQL database.

use std::{collections::BTreeSet, fs};

use belfry_node::{engine::Transport, link::Wire};
use belfry_sync_proto::{
    DeviceFrame, Link, Logged, Purpose, Refusal, Role, Token,
    push::{Category, Manner, PushJob, PushOrder, Route},
};
use belfry_tests::{
    accounts::{Account, entries, refusal},
    harness::{Postgres, Relay, World, free_address, sync, until},
    providers::Providers,
};
use futures_util::future::join_all;

use crate::{server::get, world};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_entry_is_skipped_each_push_is_sent_once_and_a_removal_reaches_every_relay() {
    let (postgres, providers) = (Postgres::start(), Providers::start());
    for loses_notifications in [false, true] {
        let url = postgres.database();
        if loses_notifications {
            let shadow = "CREATE FUNCTION public.pg_notify(text, text) RETURNS void LANGUAGE sql AS ''";
            postgres.sql(&url, &format!("{shadow}; ALTER ROLE belfry SET search_path = public, pg_catalog"));
        }
        let relays = cluster(&world(), &url, &fs::read_to_string(providers.config_file()).unwrap());
        let mut account = Account::new("spread", &[Role::Machine; 3]);
        let pushed_before = providers.received().len();

        let machine = async |device: usize| {
            let mut wire = connect(&account, device, &relays[device]).await;
            for number in 0..WRITES {
                let mut append = account.append(device, number, format!("{device} {number}").as_bytes());
                // Every machine orders the same pushes.
                append.pushes.push(push(&providers, number as u8));
                wire.send(&DeviceFrame::Append(append)).await.unwrap();
            }
            let text = |logged| match logged {
                Logged::Entry(sealed) => String::from_utf8(account.open(Purpose::Entry, &sealed)).unwrap(),
                Logged::Yours(number) => format!("{device} {number}"),
            };
            let log: Vec<_> = entries(&mut wire, 3 * WRITES as usize).await.into_iter().map(text).collect();
            (log, wire)
        };
        let (logs, mut wires): (Vec<_>, Vec<_>) = join_all((0..3).map(machine)).await.into_iter().unzip();
        assert!(logs.iter().all(|log| *log == logs[0]));
        assert_eq!(logs[0].iter().collect::<BTreeSet<_>>().len(), 3 * WRITES as usize);

        let doomed = join_all(relays.iter().map(|relay| connect(&account, 3, relay))).await;
        wires[0].send(&DeviceFrame::Extend(account.remove(3))).await.unwrap();
        for mut wire in doomed {
            assert_eq!(refusal(&mut wire).await, Refusal::NotAMember);
        }

        until("the queue is empty", || postgres.sql(&url, "SELECT COUNT(job) FROM pushes") == "0");
        let topics: Vec<_> = providers.received().drain(pushed_before..).map(|push| push.target).collect();
        assert_eq!(
            (topics.len(), topics.iter().collect::<BTreeSet<_>>().len()),
            (WRITES as usize, WRITES as usize)
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_was_acknowledged_outlives_a_relay_and_a_crash_of_the_database() {
    let mut postgres = Postgres::start();
    let mut relays = cluster(&world(), &postgres.database(), "");
    let account = Account::new("durable", &[]);
    let mut wire = connect(&account, 0, &relays[0]).await;
    for number in 0..WRITES {
        wire.send(&DeviceFrame::Append(account.append(0, number, &[number as u8]))).await.unwrap();
    }
    let acknowledged = entries(&mut wire, WRITES as usize / 2).await.len();
    relays[0].kill();
    postgres.crash();
    assert!(get(relays[1].address(), "/readyz").starts_with("HTTP/1.1 503"));
    assert!(get(relays[1].address(), "/healthz").starts_with("HTTP/1.1 200"));
    postgres.launch();
    until("the relay is ready again", || get(relays[1].address(), "/readyz").starts_with("HTTP/1.1 200"));

    let mut wire = connect(&account, 0, &relays[1]).await;
    for (logged, number) in entries(&mut wire, acknowledged).await.into_iter().zip(0..) {
        assert!(matches!(logged, Logged::Entry(sealed) if account.open(Purpose::Entry, &sealed) == [number]));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn machines_fail_over_and_a_dump_restores_the_relay_with_its_identity() {
    let (world, mut postgres) = (world(), Postgres::start());
    let url = postgres.database();
    let mut relays = cluster(&world, &url, "");
    assert!(relays.iter().all(|relay| relay.link() == relays[0].link()));
    let [desk, laptop] = world.account(&relays[0], ["desk", "laptop"]);
    let rows = || laptop.json(&["work", "list"]).as_array().unwrap().len();

    relays[0].stop();
    relays[1].stop();
    postgres.crash();
    desk.run(&["work", "start", "during the outage"]);
    postgres.launch();
    sync(&[&desk, &laptop]);
    assert_eq!(rows(), 1);

    laptop.stop();
    desk.run(&["work", "start", "only in the dump"]);
    sync(&[&desk]);
    desk.stop();
    postgres.run("pg_dump", &["--format=custom", "--file=relay.dump", &url]);
    relays[2].stop();
    let restored = postgres.database();
    postgres.run("pg_restore", &["--dbname", &restored, "relay.dump"]);
    let mut fresh = Relay::new(world.clone(), "fresh", relays[2].address(), &["--database-url", &restored]);
    fresh.start();
    laptop.up();
    sync(&[&laptop]);
    assert_eq!(rows(), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_relay_that_never_served_the_account_keeps_its_removal_through_a_restore() {
    let (world, postgres) = (world(), Postgres::start());
    let url = postgres.database();
    let mut relays = cluster(&world, &url, "");
    relays[1].stop();
    relays[2].stop();
    let [desk, stolen] = world.account(&relays[0], ["desk", "stolen"]);
    stolen.stop();
    postgres.run("pg_dump", &["--format=custom", "--file=relay.dump", &url]);
    desk.run(&["sync", "wait"]);
    relays[2].start();
    desk.run(&["devices", "remove", "stolen", "--yes"]);
    desk.stop();
    until("the other relay has copied the removal", || {
        let kept = fs::read_dir(relays[2].data().join("removals")).into_iter().flatten();
        kept.flatten().any(|file| !file.file_name().to_string_lossy().starts_with('.'))
    });
    relays[0].stop();
    relays[2].stop();

    postgres.sql(&url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    postgres.run("pg_restore", &["--dbname", &url, "relay.dump"]);
    relays[2].start();

    assert!(stolen.fail(&["sync", "wait"]).contains("was removed from the account"));
}

/// Each has its own data folder, and advertises the addresses of all.
fn cluster(world: &World, url: &str, config: &str) -> [Relay; 3] {
    let addresses = [(); 3].map(|()| free_address().to_string());
    let path = world.folder("etc").join("relay.toml");
    fs::write(&path, format!("database_url = '{url}'\naddresses = {addresses:?}\n{config}")).unwrap();
    [0, 1, 2].map(|index| {
        let name = format!("relay{index}");
        let mut relay =
            Relay::new(world.clone(), &name, &addresses[index], &["--config", path.to_str().unwrap()]);
        relay.start();
        relay
    })
}

/// To this relay and no other.
async fn connect(account: &Account, device: usize, to: &Relay) -> Wire {
    let Ok(Link::Signup { mut relay, token }) = to.link().parse() else { panic!("not a sign-up link") };
    relay.hosts = vec![to.address().into()];
    account.connect(device, &Link::Signup { relay, token }.to_string(), Transport::Quic, None).await.unwrap()
}

fn push(providers: &Providers, key: u8) -> PushOrder {
    PushOrder::Send(Box::new(PushJob {
        key: Token([key; 16]),
        device: None,
        route: Route::Ntfy { url: providers.url(&format!("ntfy/topic{key}")) },
        payload: Default::default(),
        manner: Manner { category: Category::Question, quiet: false, thread: Token([0; 16]), badge: 1 },
        delay_seconds: 0,
        lifetime_seconds: 600,
    }))
}

const WRITES: u64 = 30;
