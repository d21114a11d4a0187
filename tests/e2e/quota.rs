//! Writes that cannot reach the relay.

use belfry_tests::harness::sync;
use rand::{
    SeedableRng,
    distr::{Alphanumeric, SampleString},
    rngs::StdRng,
};
use serde_json::json;

use crate::world;

#[test]
fn a_full_account_is_not_in_sync_until_rows_are_deleted() {
    let world = world();
    let settings = world.folder("settings").join("relay.toml");
    std::fs::write(&settings, "[limits]\nquota_bytes = 400000\n").unwrap();
    let relay = world.relay_with("relay", &["--config", settings.to_str().unwrap()]);
    let (a, b) = (world.founder("a", &relay), world.machine("b"));
    b.join(&a).up();
    let (mut rpc, rng) = (a.rpc(), &mut StdRng::seed_from_u64(1));
    let ids: Vec<_> = (0..200).map(|row| format!("row-{row:03}")).collect();
    for id in &ids {
        rpc.call("work.start", json!({"id": id, "title": id}));
        rpc.call("work.ask", json!({"id": id, "text": Alphanumeric.sample_string(rng, 4000)}));
    }

    assert!(a.fail(&["sync", "wait"]).contains("filled its 400000 bytes"));
    assert!(a.run(&["status"]).contains("filled its 400000 bytes"));
    assert!(String::from_utf8(a.feed(&["doctor"], b"").stdout).unwrap().contains("filled its 400000 bytes"));
    let refusal = a.fail(&["uninstall", "--purge", "--yes"]);
    assert!(refusal.contains("work: row-") && refusal.contains("--discard-unsent"), "{refusal}");

    rpc.pipeline("work.delete", ids[1..].iter().map(|id| json!({"id": id})));
    sync(&[&a, &b]);
    assert_eq!(a.status()["pending"], 0);
    assert_eq!(b.json(&["work", "list"]).as_array().unwrap().len(), 1);
}

#[test]
fn purge_names_what_it_could_not_send_and_needs_a_flag_to_go_on() {
    let world = world();
    let mut relay = world.relay();
    let a = world.founder("a", &relay);
    sync(&[&a]);
    a.stop();
    relay.stop();
    a.run(&["work", "start", "Only here", "--id", "precious"]);

    let refusal = a.fail(&["uninstall", "--purge", "--yes"]);
    assert!(refusal.contains("work: precious") && refusal.contains("--discard-unsent"), "{refusal}");
    assert_eq!(a.json(&["work", "show", "precious"])["title"], "Only here");

    a.run(&["uninstall", "--purge", "--discard-unsent", "--yes"]);
    assert!(!a.home().exists());
}
