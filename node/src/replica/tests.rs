//! Copies of one document, merged by hand.

use std::sync::Arc;

use belfry_domain::{Edit, Fields, Stamp};
use belfry_sync_proto::{decode, encode};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use ring::digest::{SHA256, digest};

use super::{
    Damage, Update,
    document::{Document, Horizons, Incoming, Verdict},
    seen::Seen,
    update::Content,
};
use crate::Thresholds;

#[test]
fn an_edit_made_after_another_wins_whatever_the_clocks_say() {
    let (mut ahead, mut behind) = (Copy::new(1, YEAR), Copy::new(2, 0));
    behind.merge(&ahead.set("theme", "first"));
    ahead.merge(&behind.set("theme", "second"));
    assert_eq!([ahead.get("theme"), behind.get("theme")], ["second"; 2]);
    assert_eq!(ahead.document.fields().rivals("theme"), []);
}

#[test]
fn of_concurrent_edits_the_later_wins_over_the_longer_history_and_the_loser_stays_readable() {
    let (mut busy, mut late) = (Copy::new(1, 0), Copy::new(2, 1000));
    let many: Vec<_> = (0..10).map(|step| busy.set("theme", &format!("busy {step}"))).collect();
    busy.merge(&late.set("theme", "late"));
    many.iter().for_each(|change| _ = late.merge(change));
    assert_eq!(busy.document.fields(), late.document.fields());
    assert_eq!(busy.get("theme"), "late");
    assert_eq!(&*busy.document.fields().rivals("theme")[0].json, "\"busy 9\"");
}

#[test]
fn a_deletion_takes_what_it_saw_and_an_unseen_edit_brings_back_the_whole_document() {
    let (mut deleter, mut asker, mut idle) = (Copy::new(1, YEAR), Copy::new(2, 0), Copy::new(3, 0));
    let title = deleter.set("title", "Ship it");
    asker.merge(&title);
    idle.merge(&title);
    asker.set("ask", "Deploy?");
    let tombstone = deleter.edit(Edit::new().forget("title"));

    assert_eq!(idle.merge(&tombstone), None);
    assert!(idle.document.fields().is_empty());
    let revival = asker.merge(&tombstone).expect("the asker carries its fields");
    deleter.merge(&revival);
    assert_eq!([deleter.get("title"), deleter.get("ask")], ["Ship it", "Deploy?"]);
}

#[test]
fn a_document_that_many_runs_have_written_stays_small_and_can_be_deleted() {
    let (mut author, mut reader) = (Copy::new(1, 0), Copy::new(2, 0));
    reader.merge(&author.set("title", "Ship it"));
    for run in 100..600 {
        author.clock.writer = run;
        reader.merge(&author.set("note", &run.to_string()));
        author.horizon.extend([author.clock]);
        reader.horizon.extend([author.clock]);
    }
    assert!(reader.document.record().summary.len() < 500);
    assert_eq!(reader.merge(&author.edit(Edit::new().forget("title").forget("note"))), None);
    assert!(reader.document.fields().is_empty());
}

#[test]
fn a_dropped_field_stays_dropped_whichever_copy_has_the_later_generation() {
    for notes in [0, 17, 100] {
        let (mut tidy, mut busy) = (Copy::new(1, 0), Copy::new(2, 0));
        busy.merge(&tidy.edit(Edit::new().set("title", "Ship it").set("ask/1", "Deploy?")));
        tidy.set("answer/1/desk", "yes");
        tidy.edit(Edit::new().forget("ask/1").forget("answer/1/desk"));
        (0..notes).for_each(|step| _ = busy.set("note", &step.to_string()));

        let (from_tidy, from_busy) = (tidy.document.record(), busy.document.record());
        busy.merge(&Content::Whole(from_tidy));
        tidy.merge(&Content::Whole(from_busy));

        for copy in [tidy, busy] {
            assert_eq!([copy.get("title"), copy.get("ask/1")], ["Ship it", ""], "after {notes} notes");
        }
    }
}

#[test]
fn a_deletion_that_covers_only_the_winner_is_answered_for_the_loser() {
    let (mut loser, mut deleter) = (Copy::new(1, 0), Copy::new(2, 1000));
    loser.set("note", "earlier");
    loser.merge(&deleter.set("note", "later"));
    let Content::Whole(tombstone) = deleter.edit(Edit::new().forget("note")) else { panic!() };

    let horizons = Horizons { ours: Seen::NONE, theirs: Seen::NONE, has_gaps: false };
    let verdict = loser.document.merge("work", Incoming::whole(tombstone).unwrap(), horizons);

    assert_eq!(verdict, Ok(Verdict::Stale));
    assert!(loser.document.fields().is_empty());
}

#[test]
fn a_change_to_a_document_that_has_left_no_trace_stands_alone() {
    let (mut author, mut reader) = (Copy::new(1, 0), Copy::new(2, 0));
    author.set("title", "Ship it");
    reader.merge(&author.set("note", "Still here"));
    assert!(!reader.document.is_waiting());
    assert_eq!(reader.get("note"), "Still here");
}

#[test]
fn a_change_waits_for_one_that_was_set_aside() {
    let (mut author, mut reader) = (Copy::new(1, 0), Copy { has_gaps: true, ..Copy::new(2, 0) });
    let (first, second) = (author.set("a", "1"), author.set("b", "2"));
    reader.merge(&second);
    assert!(reader.document.is_waiting() && reader.document.fields().is_empty());
    reader.merge(&first);
    assert!(!reader.document.is_waiting());
    assert_eq!(reader.document.fields(), author.document.fields());
}

#[test]
fn a_long_history_is_shed() {
    let (mut author, mut reader) = (Copy::new(1, 0), Copy::new(2, 0));
    for step in 0..500 {
        assert_eq!(reader.merge(&author.set("note", &format!("step {step}"))), None);
        assert!(encode(&reader.document.record()).len() < 3000);
    }
    assert_eq!(reader.get("note"), "step 499");
}

/// The checksum is made good after the damage, as a faulty member would do.
#[test]
fn a_damaged_change_never_panics_and_never_ends_the_document() {
    let mut author = Copy::new(1, 0);
    let base = author.edit(Edit::new().set("title", "Ship it").set("note", "started"));
    let Content::Change { change, .. } = author.edit(Edit::new().set("note", "next").set("lane", "main"))
    else {
        panic!()
    };
    let (mut rng, mut refused) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..2000 {
        let mut bytes = change.to_vec();
        for _ in 0..rng.random_range(1..=3) {
            bytes[rng.random_range(9..change.len())] = rng.random();
        }
        let checksum = digest(&SHA256, &bytes[8..]);
        bytes[4..8].copy_from_slice(&checksum.as_ref()[..4]);
        let mut victim = Copy::new(2, 0);
        victim.merge(&base);
        refused +=
            u32::from(victim.try_merge(Content::Change { generation: 0, change: bytes.into() }).is_err());
        victim.store();
        victim.set("after", "still works");
        assert_eq!(victim.get("after"), "still works");
        assert!(victim.document.fields().cell("title").is_some());
    }
    assert!(refused > 1000);
}

#[test]
fn damaged_records_and_entries_never_panic() {
    let mut author = Copy::new(1, 0);
    let base = author.set("title", "Ship it");
    author.set("note", "next");
    let update =
        Update { name: crate::Name::new("work", "row"), content: Content::Whole(author.document.record()) };
    let (packed, encoded) = (Update::pack([&update]), encode(&update.content));
    assert_eq!(Update::unpack(&packed), Ok(vec![update]));
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..2000 {
        let [packed, encoded] = [&packed, &encoded].map(|bytes| {
            let mut bytes = bytes.clone();
            let index = rng.random_range(0..bytes.len());
            bytes[index] = rng.random();
            bytes
        });
        let unpacked = Update::unpack(&packed).into_iter().flatten().map(|update| update.content);
        for content in unpacked.chain(decode(&encoded)) {
            let mut victim = Copy::new(2, 0);
            victim.merge(&base);
            let _ = victim.try_merge(content);
            victim.store();
            victim.set("after", "still works");
            assert_eq!(victim.get("after"), "still works");
        }
    }
}

struct Copy {
    document: Document,
    clock: Stamp,
    horizon: Seen,
    has_gaps: bool,
    rng: StdRng,
}

impl Copy {
    fn new(writer: u64, micros: u64) -> Self {
        Self {
            document: Document::default(),
            clock: Stamp { micros, writer },
            horizon: Seen::default(),
            has_gaps: false,
            rng: StdRng::seed_from_u64(writer),
        }
    }

    fn get(&self, key: &str) -> String {
        self.document.fields().get(key).unwrap_or_default()
    }

    fn set(&mut self, key: &str, value: &str) -> Content {
        self.edit(Edit::new().set(key, value))
    }

    fn edit(&mut self, edit: Edit) -> Content {
        self.clock.micros += 1;
        let stamp = Stamp { micros: self.clock.micros.max(self.document.next_micros()), ..self.clock };
        let mut fields = Fields::clone(self.document.fields());
        fields.apply(edit, stamp);
        self.clock = stamp;
        self.document.trim_seen(Thresholds::default().past_writers, &self.horizon);
        self.document.write(Arc::new(fields), &[stamp]);
        self.store().expect("an edit is sent")
    }

    /// Returns what the merge made this copy send.
    fn merge(&mut self, content: &Content) -> Option<Content> {
        self.try_merge(content.clone()).expect("an honest update");
        self.store()
    }

    fn try_merge(&mut self, content: Content) -> Result<(), Damage> {
        let incoming = match content {
            Content::Change { generation, change } => Incoming::change(generation, &change)?,
            Content::Whole(record) => Incoming::whole(record)?,
            Content::Horizon(_) => return Ok(()),
        };
        self.document.trim_seen(Thresholds::default().past_writers, &self.horizon);
        self.document
            .merge(
                "work",
                incoming,
                Horizons { ours: &self.horizon, theirs: Seen::NONE, has_gaps: self.has_gaps },
            )
            .map(drop)
    }

    /// Passes the document through its stored form, as a commit and a restart would.
    fn store(&mut self) -> Option<Content> {
        let sent = self.document.seal(Thresholds::default().changes, &mut self.rng);
        self.document = Document::from_record(self.document.record()).expect("what was stored loads");
        sent
    }
}

const YEAR: u64 = 365 * 86_400 * 1_000_000;
