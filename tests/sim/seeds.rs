//! Random runs. `BELFRY_SEEDS=0..20000 cargo test --profile sim -p belfry-tests --test sim quick` runs other seeds.

use std::{ops::Range, panic::catch_unwind};

use belfry_tests::sim::{block_on, run};

#[test]
fn a_quick_set_keeps_every_promise() {
    let chosen = std::env::var("BELFRY_SEEDS").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("BELFRY_SEEDS reads FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let seeds: Range<u64> = chosen.unwrap_or(0..100);
    assert_eq!(failing(seeds), [0; 0]);
}

/// Each failed when it was added, though later changes may have altered its run.
#[test]
fn seeds_that_found_a_fault() {
    let losing_write_outlived_its_tombstone = [25647, 42263, 98142];
    let deletion_took_an_unseen_questions_push = [3956, 19733, 27040, 30444, 35537, 45452];
    let command_was_on_record_before_its_effect = [57227, 97313];
    let seeds = [
        &losing_write_outlived_its_tombstone[..],
        &deletion_took_an_unseen_questions_push,
        &command_was_on_record_before_its_effect,
    ];
    assert_eq!(failing(seeds.concat()), [0; 0]);
}

#[test]
fn one_seed_gives_one_trace() {
    for seed in 100..105 {
        assert_eq!(block_on(run(seed)), block_on(run(seed)), "seed {seed}");
    }
}

fn failing(seeds: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let fails = |&seed: &u64| {
        catch_unwind(|| block_on(run(seed))).inspect_err(|_| eprintln!("seed {seed} failed")).is_err()
    };
    seeds.into_iter().filter(fails).collect()
}
