use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;
use crate::{Edit, masking::Mask};

/// One machine's copy of a row, with its own clock.
#[derive(Clone)]
struct Replica {
    fields: Fields,
    now: Timestamp,
    writer: u64,
}

impl Replica {
    fn started() -> Self {
        let mut copy =
            Self { fields: Fields::default(), now: "2027-01-02T10:00:00Z".parse().unwrap(), writer: 1 };
        copy.edit(|work| work.start(Start { title: "Fix login", machine: "a", ..Start::default() }).unwrap());
        copy
    }

    /// A copy on a machine whose clock is `minutes` ahead.
    fn elsewhere(&self, minutes: i64) -> Self {
        Self { now: self.now + SignedDuration::from_mins(minutes), writer: self.writer + 1, ..self.clone() }
    }

    fn edit(&mut self, plan: impl FnOnce(Work) -> Edit) -> bool {
        let above = self.fields.newest().map_or(0, |stamp| stamp.micros + 1);
        let stamp = Stamp { micros: above.max(self.now.as_microsecond() as u64), writer: self.writer };
        let edit = plan(Work(&self.fields));
        self.fields.apply(edit, stamp)
    }

    fn merge(&mut self, other: &Self) {
        for (key, cell) in other.fields.cells() {
            let values = self.fields.cell(key).into_iter().chain([cell]).cloned().collect();
            self.fields.resolve(key.clone(), values);
        }
    }

    fn pass(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    fn ask(&mut self, id: &str, waiter: Option<&Waiter>) {
        let question = Question { text: format!("{id}?"), ..Question::default() };
        self.edit(|work| work.ask(id, question, waiter).unwrap());
    }

    fn answer(&mut self, id: &str, text: &str, by: &str) -> Result<(), Error> {
        let edit = Work(&self.fields).choose_ask(Some(id))?.answer(text, by, &MASK)?;
        self.edit(|_| edit);
        Ok(())
    }

    fn deliver(&mut self, id: &str) -> Option<String> {
        let (text, edit) = Work(&self.fields).find_ask(id)?.deliver(&MASK)?;
        self.edit(|_| edit);
        Some(text)
    }

    fn observe(&mut self, event: Event) -> bool {
        let now = self.now;
        self.edit(|work| work.observe(event, &Place::default(), "a", Some(&waiter()), now).unwrap())
    }

    fn snooze(&mut self, minutes: i64) {
        let now = self.now;
        self.edit(|work| work.snooze(SignedDuration::from_mins(minutes), now).unwrap());
    }

    fn row(&self) -> Row {
        Work(&self.fields).row("row", Machine::default(), self.now)
    }

    fn phase(&self) -> Phase {
        self.row().status.phase
    }

    fn deliveries(&self) -> Vec<Delivery> {
        self.row().answers.iter().map(|answer| answer.state).collect()
    }
}

fn waiter() -> Waiter {
    Waiter { machine: "a".into(), process: Process { pid: 7, birth: "1".into() } }
}

fn approval(id: &str, detail: &str) -> Event {
    let question = Question { kind: AskKind::Approval, detail: Some(detail.into()), ..Question::default() };
    Event::Asked(Request { id: id.into(), call: "call".into(), subagent: None, questions: vec![question] })
}

fn ran(call: &str) -> Event {
    Event::Ran { call: call.into(), subagent: None }
}

const FINISHED: Event = Event::Finished { message: None, delegating: false };

#[test]
fn a_note_is_cut_to_fit_and_leaves_the_phase() {
    let mut row = Replica::started();
    row.edit(|work| work.finish(Outcome::Finished, None));
    row.edit(|_| Work::note(&"é🙃".repeat(500)));
    assert_eq!((row.phase(), row.row().note.unwrap()), (Phase::Done, "é🙃".repeat(99) + "é…"));
}

#[test]
fn a_row_needs_you_until_every_ask_is_answered() {
    let mut row = Replica::started();
    row.ask("first", None);
    row.ask("second", None);
    row.observe(FINISHED);
    assert!(matches!(Work(&row.fields).choose_ask(None), Err(Error::WhichAsk(_))));
    assert_eq!(row.answer("f", "yes", "phone"), Err(Error::NoSuchAsk("f".into())));
    row.answer("first", "yes", "phone").unwrap();
    assert_eq!(row.phase(), Phase::NeedsYou);
    row.answer("second", "no", "phone").unwrap();
    assert_eq!((row.phase(), row.deliveries()), (Phase::Working, vec![Delivery::Saved; 2]));
    assert_eq!(row.answer("second", "no", "phone"), Ok(()));
    assert_eq!(row.answer("second", "yes", "phone"), Err(Error::TooLate));
}

#[test]
fn an_approval_that_the_row_has_no_room_to_show_is_refused() {
    let mut row = Replica::started();
    let question = Question {
        kind: AskKind::Approval,
        text: "Apply this?".into(),
        detail: Some("+".repeat(250_000)),
        ..Question::default()
    };
    for id in ["first", "second"] {
        row.edit(|work| work.ask(id, question.clone(), None).unwrap());
    }
    assert_eq!(Work(&row.fields).ask("third", question, None), Err(Error::Unreadable));
}

#[test]
fn only_a_human_prompt_lowers_the_hand() {
    let mut row = Replica::started();
    row.ask("q", None);
    row.observe(Event::Resumed);
    assert_eq!(row.phase(), Phase::NeedsYou);
    row.observe(Event::Prompted { text: "Use Postgres".into() });
    assert_eq!((row.phase(), row.row().title), (Phase::Working, "Fix login".into()));
}

#[test]
fn a_raised_hand_outlives_its_chat_and_the_answer_wakes_nothing() {
    let mut row = Replica::started();
    row.ask("q", None);
    row.observe(approval("prompt", "ls"));
    row.observe(Event::Closed);
    assert_eq!(Work(&row.fields).choose_ask(None).unwrap().id, "q");
    row.answer("q", "yes", "phone").unwrap();
    assert_eq!(row.phase(), Phase::Done);
    row.observe(Event::Opened { title: None, parent: None });
    assert_eq!(row.phase(), Phase::Done);
}

#[test]
fn the_asking_machine_settles_a_race() {
    let mut asker = Replica::started();
    asker.ask("q", Some(&waiter()));
    let (mut early, mut late) = (asker.elsewhere(1), asker.elsewhere(2));
    early.answer("q", "early", "b").unwrap();
    late.answer("q", "late", "c").unwrap();
    assert_eq!(early.deliveries(), [Delivery::Waiting]);

    asker.merge(&late);
    assert_eq!(asker.deliver("q").unwrap(), "late");
    early.merge(&asker);
    assert_eq!(early.deliveries(), [Delivery::Delivered, Delivery::TooLate]);
}

#[test]
fn an_answer_is_shown_masked_while_it_waits_and_kept_masked_once_withdrawn() {
    let mut asker = Replica::started();
    asker.observe(approval("q", "ls"));
    let token = format!("ghp_{}", "Tk9".repeat(12));
    asker.answer("q", &format!("deny: {token}"), "b").unwrap();
    let shown =
        |copy: &Replica| Work(&copy.fields).row("row", Machine::default(), copy.now).answers.remove(0);
    let waiting = shown(&asker);
    assert_eq!((&*waiting.text, waiting.state), ("deny: [GitHub token]", Delivery::Waiting));

    asker.observe(FINISHED);
    let late = shown(&asker);
    assert_eq!((late.text, late.at, late.state), (waiting.text, waiting.at, Delivery::TooLate));
    assert!(asker.fields.cells().all(|(_, cell)| !cell.json.contains(&token)));
}

#[test]
fn a_late_answer_neither_resumes_the_row_nor_answers_the_next_ask() {
    let mut asker = Replica::started();
    asker.observe(approval("one", "ls"));
    let mut other = asker.elsewhere(60);
    other.answer("one", "allow", "b").unwrap();
    asker.observe(FINISHED);
    asker.merge(&other);
    assert_eq!((asker.phase(), asker.deliveries()), (Phase::Done, vec![Delivery::TooLate]));
    asker.observe(approval("two", "ls"));
    assert_eq!((asker.deliver("one"), asker.deliver("two")), (None, None));
}

#[test]
fn a_prompt_stays_open_when_its_hook_lets_go() {
    let mut asker = Replica::started();
    asker.observe(approval("q", "ls"));
    let mut other = asker.elsewhere(0);
    assert_eq!(other.answer("q", "sure", "b"), Err(Error::NotADecision));
    other.answer("q", " Allow", "b").unwrap();
    asker.edit(|work| work.release(&waiter()));
    assert_eq!(asker.answer("q", "allow", "a"), Err(Error::NotAnswerable));
    asker.merge(&other);
    assert_eq!((asker.phase(), asker.deliveries()), (Phase::NeedsYou, vec![Delivery::TooLate]));
}

#[test]
fn a_denial_of_what_then_ran_was_too_late() {
    let mut row = Replica::started();
    row.observe(approval("q", "ls"));
    row.answer("q", "Deny:not now", "b").unwrap();
    assert_eq!(row.deliver("q").unwrap(), "deny: not now");
    row.observe(ran("another call"));
    assert_eq!(row.deliveries(), [Delivery::Delivered]);
    row.observe(ran("call"));
    assert_eq!(row.deliveries(), [Delivery::TooLate]);
}

#[test]
fn what_cannot_be_shown_whole_cannot_be_approved_from_afar() {
    let mut row = Replica::started();
    let diff = "\"\n".repeat(100_000);
    (0..8).for_each(|n| assert!(row.observe(approval(&n.to_string(), &diff))));
    let asks = row.row().asks;
    assert!(asks[0].answerable && !asks[7].answerable);
    assert!(asks.iter().all(|ask| ask.answerable == (ask.detail.as_ref() == Some(&diff))));
    assert!(row.fields.cells().map(|(_, cell)| cell.json.len()).sum::<usize>() < 1 << 20);
}

#[test]
fn a_snooze_ends_by_time_ask_or_failure_but_not_by_finishing() {
    let mut row = Replica::started();
    row.ask("seen", None);
    row.snooze(30);
    let after = |change: &dyn Fn(&mut Replica)| {
        let mut row = row.clone();
        change(&mut row);
        row.phase()
    };
    assert_eq!(after(&|row| row.pass(29)), Phase::Snoozed);
    assert_eq!(after(&|row| row.pass(31)), Phase::NeedsYou);
    assert_eq!(after(&|row| row.ask("new", None)), Phase::NeedsYou);
    assert_eq!(after(&|row| _ = row.edit(|work| work.finish(Outcome::Failed, None))), Phase::Failed);
    assert_eq!(after(&|row| _ = row.edit(|work| work.finish(Outcome::Finished, None))), Phase::Snoozed);
}

#[test]
fn putting_a_row_away_never_hides_what_the_person_had_not_seen() {
    let row = Replica::started();
    let (mut asked, mut failed) = (row.clone(), row.clone());
    asked.ask("q", None);
    failed.edit(|work| work.finish(Outcome::Failed, None));
    let (mut settled, mut snoozed) = (row.elsewhere(5), row.elsewhere(5));
    settled.edit(|work| work.settle());
    snoozed.snooze(60);
    assert_eq!(Work(&asked.fields).check_version(Some(&row.row().version)), Err(Error::Outdated));

    settled.merge(&asked);
    asked.merge(&snoozed);
    failed.merge(&snoozed);
    assert_eq!(
        [settled.phase(), asked.phase(), failed.phase()],
        [Phase::NeedsYou, Phase::NeedsYou, Phase::Failed]
    );
}

#[test]
fn hooks_do_not_overrule_a_declared_failure() {
    let mut row = Replica::started();
    row.edit(|work| work.finish(Outcome::Failed, Some("No disk")));
    row.observe(ran("belfry work fail"));
    row.observe(FINISHED);
    assert_eq!((row.phase(), row.row().reason.unwrap()), (Phase::Failed, "No disk".into()));
}

#[test]
fn a_working_row_shows_when_it_cannot_be_trusted() {
    let mut row = Replica::started();
    assert!(!row.observe(ran("soon")), "a busy agent need not write");
    row.pass(10);
    row.observe(ran("later"));
    row.pass(10);
    assert!(!row.row().status.stale);
    let offline =
        Work(&row.fields).row("row", Machine { name: Some("laptop".into()), reach: Reach::Offline }, row.now);
    assert_eq!(offline.status.stale_label.unwrap(), "laptop is offline");
    row.pass(6);
    assert_eq!(row.row().status.stale_label.unwrap(), "Gone silent");
    row.edit(|work| work.exit(Outcome::Died, None));
    assert_eq!((row.phase(), row.row().status.stale), (Phase::Failed, true));
}

#[test]
fn a_row_stays_small_through_thousands_of_asks() {
    let mut row = Replica::started();
    row.ask("never-answered", None);
    for n in 0..2_000 {
        row.ask(&n.to_string(), Some(&waiter()));
        row.answer(&n.to_string(), "yes", "phone").unwrap();
        assert_eq!(row.deliver(&n.to_string()).unwrap(), "yes");
        assert!(row.fields.cells().len() < 120);
    }
    assert_eq!(row.row().asks[0].id, "never-answered");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn any_history_gives_a_consistent_row(steps in prop::collection::vec((0..11u8, 0..2usize), 0..40)) {
        let first = Replica::started();
        let mut copies = [first.clone(), first.elsewhere(-45)];
        for (n, (step, side)) in steps.into_iter().enumerate() {
            let other = copies[1 - side].clone();
            let copy = &mut copies[side];
            let open = copy.row().asks.first().map_or("none".into(), |ask| ask.id.clone());
            match step {
                0 => copy.ask(&format!("q{n}"), None),
                1 => _ = copy.observe(approval(&format!("p{n}"), "ls")),
                2 => _ = copy.answer(&open, "allow", &side.to_string()),
                3 => _ = copy.observe(FINISHED),
                4 => _ = copy.observe(Event::Prompted { text: "Go on".into() }),
                5 => _ = copy.edit(|work| work.finish(Outcome::Failed, None)),
                6 => _ = copy.edit(|work| work.settle()),
                7 => copy.snooze(20),
                8 => copy.pass(9),
                _ => copy.merge(&other),
            }
            if step < 2 {
                prop_assert_eq!(copy.phase(), Phase::NeedsYou);
            }
            let work = Work(&copy.fields);
            prop_assert!([copy.phase().name(), "snoozed"].contains(&work.filing().shelf));
            for ask in work.asks() {
                prop_assert!(ask.answers().iter().filter(|answer| answer.delivery != Delivery::TooLate).count() <= 1);
            }
            // A client that only follows `upcoming` sees what the rules would say.
            for minutes in [10, 17, 300] {
                let (later, mut row) = (copy.elsewhere(minutes), copy.row());
                row.advance(later.now);
                prop_assert_eq!(row, later.row());
            }
        }
    }
}

static MASK: LazyLock<Mask> = LazyLock::new(|| Mask::new(&[]));
