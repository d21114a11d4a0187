//! An account that has filled its quota at the relay.

use belfry_tests::sim::{Cluster, block_on};
use rand::{
    SeedableRng,
    distr::{Alphanumeric, SampleString},
    rngs::StdRng,
};
use serde_json::json;

/// Two machines and a phone. The first machine has written rows that take several times the quota.
async fn overfull() -> Cluster {
    let mut cluster = Cluster::new(1, 2).await;
    cluster.pair_phone(0).await.unwrap();
    cluster.register_phone(0).await;
    cluster.set_quota(0, Some(20_000)).await;
    let rng = &mut StdRng::seed_from_u64(1);
    for row in 0..ROWS {
        // Too random to compress.
        let title = Alphanumeric.sample_string(rng, 120);
        cluster.must(0, "work.start", json!({"id": format!("row-{row}"), "title": title})).await;
        cluster.drain().await;
    }
    cluster.settle().await;
    cluster
}

#[test]
fn a_full_account_says_so_and_is_quiet() {
    block_on(async {
        let mut cluster = overfull().await;
        let error = cluster.call(0, "sync.wait", json!({})).await.unwrap_err();
        assert!(error.contains("not in sync") && error.contains("20000 bytes"), "{error}");
        let status = cluster.must(0, "status.show", json!({})).await;
        assert!(status["connected"] == true && status["noRoom"].as_str().unwrap().contains("20000 bytes"));

        let error = cluster.call(0, "pairing.invite", json!({"kind": "machine"})).await.unwrap_err();
        assert!(error.contains("20000 bytes"), "{error}");

        let trace = cluster.trace;
        cluster.settle().await;
        assert_eq!(cluster.trace, trace, "no frame is sent");
    });
}

#[test]
fn a_question_rings_though_the_account_is_full() {
    block_on(async {
        let mut cluster = overfull().await;
        for ask in ["a", "b", "c"] {
            cluster.must(0, "work.ask", json!({"id": "row-0", "ask": ask, "text": "Deploy?"})).await;
        }
        cluster.settle().await;
        assert!(!cluster.phones[0].rung.is_empty());
    });
}

#[test]
fn deleting_rows_makes_room_however_many_there_were() {
    block_on(async {
        let mut cluster = overfull().await;
        for row in 1..ROWS {
            cluster.must(0, "work.delete", json!({"id": format!("row-{row}")})).await;
        }
        cluster.must(0, "sync.wait", json!({})).await;
        cluster.must(1, "sync.wait", json!({})).await;
        for machine in 0..2 {
            assert_eq!(cluster.must(machine, "work.list", json!({})).await.as_array().unwrap().len(), 1);
            let status = cluster.must(machine, "status.show", json!({})).await;
            assert_eq!([&status["pending"], &status["noRoom"]], [&json!(0), &json!(null)]);
        }
    });
}

#[test]
fn a_larger_quota_lets_the_rest_through() {
    block_on(async {
        let mut cluster = overfull().await;
        cluster.set_quota(0, None).await;
        cluster.settle().await;
        assert_eq!(cluster.must(1, "work.list", json!({})).await.as_array().unwrap().len(), ROWS);
    });
}

#[test]
fn a_backlog_larger_than_the_quota_goes_through_if_the_data_fits() {
    block_on(async {
        let mut cluster = Cluster::new(1, 2).await;
        cluster.set_quota(0, Some(1 << 20)).await;
        cluster.cut_off(0, true).await;
        // More than may be in flight at once.
        let rng = &mut StdRng::seed_from_u64(1);
        let mut value = String::new();
        for _ in 0..400 {
            value = Alphanumeric.sample_string(rng, 30_000);
            cluster.must(0, "settings.set", json!({"key": "custom.large", "value": value})).await;
        }

        cluster.cut_off(0, false).await;
        cluster.settle().await;

        assert_eq!(cluster.must(0, "status.show", json!({})).await["pending"], 0);
        assert!(cluster.must(1, "settings.get", json!({"key": "custom.large"})).await["value"] == value);
    });
}

/// Even their tombstones would not fit.
const ROWS: usize = 1000;
