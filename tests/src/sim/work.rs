//! What people and agents do.

use jiff::SignedDuration;
use rand::{RngExt, seq::IteratorRandom};
use serde_json::{Value, json};

use super::{
    Device,
    calls::Sent,
    machine::Power,
    model::{Held, Holder, Register, Write},
    scenario::Run,
};

impl Run {
    pub(super) async fn work(&mut self) {
        let (machine, few) = (self.any_machine(), self.rng.random_range(0..FEW));
        match self.rng.random_range(0..100) {
            0..12 => self.set(machine, Register::Note(few)).await,
            12..19 => self.set(machine, Register::Setting(few)).await,
            // A key that is written once, so that nothing can hide its loss.
            19..27 => self.set(machine, Register::Setting(FEW + self.model.writes.len())).await,
            27..43 => self.ask(machine, few).await,
            43..51 => self.answer(machine, few).await,
            51..52 => self.ask_and_answer_many(machine, few).await,
            52..60 => self.delete(machine, few).await,
            60..65 => self.notify(machine).await,
            65..70 => self.read_notification(machine).await,
            70..73 => self.keep_busy(machine, few).await,
            73..83 if !self.cluster.phones.is_empty() => self.use_phone(),
            _ if self.cluster.machines[machine].power == Power::Running => self.sync(machine).await,
            _ => {}
        }
    }

    /// The number of the write that a register shows on a machine.
    pub(super) async fn shown(&mut self, machine: usize, register: Register) -> Option<usize> {
        let value = match register {
            Register::Note(row) => {
                self.read(machine, "work.show", json!({"id": note_row(row)})).await["note"].take()
            }
            Register::Setting(key) => {
                self.read(machine, "settings.get", json!({"key": setting(key)})).await["value"].take()
            }
        };
        number_in(&value)
    }

    /// A row's open asks, or `None` if there is no such row.
    pub(super) async fn asks(&mut self, machine: usize, row: usize) -> Option<Held> {
        let row = self.read(machine, "work.show", json!({"id": ask_row(row)})).await;
        Some(numbers_in(row["asks"].as_array()?, "id").collect())
    }

    pub(super) async fn unread(&mut self, machine: usize) -> Held {
        let mut inbox = self.read(machine, "notifications.list", json!({})).await;
        let inbox = inbox.as_array_mut().expect("a list");
        inbox.retain(|notification| notification["read"] == false);
        numbers_in(inbox, "id").collect()
    }

    async fn set(&mut self, machine: usize, register: Register) {
        let over = self.shown(machine, register).await;
        let write = self.model.attempt(Write::Set { register, over });
        let calls = match register {
            Register::Note(row) => {
                let start = (write, "work.start", json!({"id": note_row(row), "title": "Notes"}));
                let note = (write, "work.note", json!({"id": note_row(row), "text": value(write)}));
                if over.is_none() { vec![start, note] } else { vec![note] }
            }
            Register::Setting(key) => {
                vec![(write, "settings.set", json!({"key": setting(key), "value": value(write)}))]
            }
        };
        self.write(machine, calls).await;
    }

    async fn ask(&mut self, machine: usize, row: usize) {
        let mut calls = self.start_if_missing(machine, row).await;
        calls.push(self.asking(machine, row));
        self.write(machine, calls).await;
    }

    async fn answer(&mut self, machine: usize, row: usize) {
        let open = self.asks(machine, row).await.unwrap_or_default();
        if let Some(ask) = open.into_iter().choose(&mut self.rng) {
            let answer = self.answering(row, ask);
            self.write(machine, vec![answer]).await;
        }
    }

    /// Enough for the row to forget its oldest finished asks.
    async fn ask_and_answer_many(&mut self, machine: usize, row: usize) {
        let mut calls = self.start_if_missing(machine, row).await;
        for _ in 0..25 {
            let ask = self.asking(machine, row);
            let answer = self.answering(row, ask.0);
            calls.extend([ask, answer]);
        }
        self.write(machine, calls).await;
    }

    async fn delete(&mut self, machine: usize, row: usize) {
        let Some(saw) = self.asks(machine, row).await else { return };
        let knew = self.model.held(Holder::Machine(machine)).clone();
        let write = self.model.attempt(Write::Delete { row, saw, knew });
        self.write(machine, vec![(write, "work.delete", json!({"id": ask_row(row)}))]).await;
    }

    /// Its document is new, so its stamp shows whether the machine's writes are dated by its clock.
    async fn notify(&mut self, machine: usize) {
        let write = self.model.attempt(Write::Notify);
        let row = format!("dated-{write}");
        let send = (write, "notifications.send", json!({"id": value(write), "title": "News"}));
        let start = (write, "work.start", json!({"id": row, "title": row}));
        if self.write(machine, vec![send, start]).await {
            let clock = self.cluster.machines[machine].clock(self.cluster.time);
            let error = self.cluster.observed.stamps[&row].time().duration_since(clock);
            assert!(
                error.abs() < SignedDuration::from_secs(3),
                "m{machine} dated a write {error:#} from its clock"
            );
        }
    }

    async fn read_notification(&mut self, machine: usize) {
        if let Some(notification) = self.unread(machine).await.into_iter().choose(&mut self.rng) {
            let write = self.model.attempt(Write::Read { notification });
            self.write(machine, vec![(write, "notifications.read", json!({"ids": [value(notification)]}))])
                .await;
        }
    }

    /// Enough for generations to end, notifications to expire and checkpoints to be made, which the others may miss.
    async fn keep_busy(&mut self, machine: usize, few: usize) {
        for _ in 0..3 {
            self.set(machine, Register::Note(few)).await;
            self.answer(machine, few).await;
            self.ask(machine, few).await;
            self.notify(machine).await;
            self.read_notification(machine).await;
            self.pass_a_moment().await;
        }
    }

    /// Sends a command about a row on its board, or an old one again.
    fn use_phone(&mut self) {
        let phone = &self.cluster.phones[0];
        if self.rng.random_bool(0.3) {
            let frame = phone.frame(self.rng.random_range(0..phone.commands()), &mut self.rng);
            return frame.into_iter().for_each(|frame| self.cluster.send_from(Device::Phone(0), frame));
        }
        let board = phone.views["board"].as_array().expect("a list");
        let row = self.rng.random_range(0..FEW);
        let find = |id: String| board.iter().find(|row| row["id"] == id);
        let ask = find(ask_row(row)).and_then(|row| numbers_in(row["asks"].as_array()?, "id").next());
        let (write, method, params) = match (ask, find(note_row(row))) {
            (Some(ask), _) => {
                let (write, method, params) = self.answering(row, ask);
                (Some(write), method, params)
            }
            (None, Some(notes)) => (
                None,
                if notes["muted"] == true { "work.unmute" } else { "work.mute" },
                json!({"id": notes["id"]}),
            ),
            (None, None) => (None, "devices.list", json!({})),
        };
        self.commands.push(Sent { number: self.cluster.command(0, method, params), write });
    }

    async fn start_if_missing(&mut self, machine: usize, row: usize) -> Vec<Call> {
        if self.asks(machine, row).await.is_some() {
            return Vec::new();
        }
        vec![(
            self.model.attempt(Write::Start { row }),
            "work.start",
            json!({"id": ask_row(row), "title": "Asks"}),
        )]
    }

    fn asking(&mut self, machine: usize, row: usize) -> Call {
        let write =
            self.model.attempt(Write::Ask { row, by: self.cluster.machines[machine].engine.device() });
        (write, "work.ask", json!({"id": ask_row(row), "ask": value(write), "text": "Go on?"}))
    }

    fn answering(&mut self, row: usize, ask: usize) -> Call {
        let write = self.model.attempt(Write::Answer { row, ask });
        (write, "work.answer", json!({"id": ask_row(row), "ask": value(ask), "text": "yes"}))
    }
}

/// A write's number, and the method and params that make it.
type Call = (usize, &'static str, Value);

pub(super) fn value(write: usize) -> String {
    format!("w{write}")
}

fn number_in(value: &Value) -> Option<usize> {
    value.as_str()?.strip_prefix('w')?.parse().ok()
}

fn numbers_in(items: &[Value], field: &str) -> impl Iterator<Item = usize> {
    items.iter().filter_map(move |item| number_in(&item[field]))
}

fn note_row(row: usize) -> String {
    format!("notes-{row}")
}

fn ask_row(row: usize) -> String {
    format!("asks-{row}")
}

fn setting(key: usize) -> String {
    format!("custom.k{key}")
}

/// So few rows and keys that machines often meet on one.
pub(super) const FEW: usize = 2;
