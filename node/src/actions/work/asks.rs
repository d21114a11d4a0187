//! Asking, answering, and handing an answer to the process that waits for it.

use belfry_domain::{
    Edit,
    work::{KIND, Process, Question, Row, Work},
};
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{change, find, here, present, revise};
use crate::actions::{Access, Action, ActionError, Caller, Context, Result, leftovers, presence, secrets};

/// Raises a row's hand.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ask {
    pub id: String,
    /// The ask's own id. Asking again with it raises nothing new.
    pub ask: Option<String>,
    #[serde(flatten)]
    pub question: Question,
    /// The process that will collect the answer with `work.take`.
    pub waiter: Option<Process>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    pub ask_id: String,
    #[serde(flatten)]
    pub row: Row,
}

impl Action for Ask {
    const NAME: &str = "work.ask";
    const ACCESS: Access = Access::Local;
    type Output = Asked;

    fn subject(&self) -> Option<(&'static str, &str)> {
        Some((KIND, &self.id))
    }

    fn texts(&mut self) -> Vec<&mut String> {
        self.question.texts().collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Asked> {
        let fields = find(cx, &self.id).await?;
        let (work, waiter) = (Work(&fields), self.waiter.map(|process| here(cx, process)));
        let abandoned = waiter.as_ref().and_then(|_| work.abandoned(&self.question)).map(|ask| ask.id.into());
        let choice = self.ask.as_deref().map(|id| work.choose_ask_id(id)).unwrap_or_default();
        let ask_id =
            self.ask.or(abandoned).unwrap_or_else(|| format!("{:012x}", cx.rng().random::<u64>() >> 16));
        let edit = work.ask(&ask_id, self.question, waiter.as_ref())?.and(choice);
        let fields = change(cx, &self.id, edit).await?;
        Ok(Asked { ask_id, row: present(cx, &self.id, &fields).await? })
    }
}

/// Answers an ask. The row's `answers` then say whether it was delivered.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub id: String,
    /// The ask's id. A machine may leave it out when only one is open.
    pub ask: Option<String>,
    /// For an approval: `allow`, `deny` or `deny: REASON`.
    pub text: String,
}

impl Action for Answer {
    const NAME: &str = "work.answer";
    const ACCESS: Access = Access::People;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        let by = match cx.caller() {
            // Its command may arrive late, when another ask is the open one.
            Caller::Viewer(_) if self.ask.is_none() => {
                return Err(ActionError::invalid("name the ask to answer"));
            }
            Caller::Viewer(device) => device,
            _ => cx.me(),
        };
        presence::touch(cx).await?;
        let (by, mask) = (by.to_string(), secrets::mask(cx).await?);
        revise(cx, &self.id, |work| work.choose_ask(self.ask.as_deref())?.answer(&self.text, &by, &mask))
            .await
    }
}

/// Collects the answers to these asks once all have one, and records them as delivered.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Take {
    pub id: String,
    pub asks: Vec<String>,
    /// Each ask's options. With them, one that was masked or cut on the row is handed back as it was offered.
    #[serde(default)]
    pub options: Vec<Vec<String>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Taken {
    Answers(Vec<String>),
    NotYet,
    /// An ask was withdrawn, or is now only for the agent's own prompt.
    Never,
}

impl Action for Take {
    const NAME: &str = "work.take";
    const ACCESS: Access = Access::Local;
    type Output = Taken;

    async fn run(self, cx: &mut Context<'_>) -> Result<Taken> {
        leftovers::drop_answers_in_row(cx, &self.id).await?;
        let fields = cx.fields(KIND, &self.id).await?;
        let mask = secrets::mask(cx).await?;
        let (mut answers, mut edit) = (Vec::new(), Edit::new());
        for (index, id) in self.asks.iter().enumerate() {
            let Some(ask) = Work(&fields).find_ask(id) else { return Ok(Taken::Never) };
            if let Some((answer, record)) = ask.deliver(&mask) {
                let offered = self.options.get(index).map_or(&[][..], Vec::as_slice);
                answers.push(ask.question().as_offered(&answer, offered));
                edit = edit.and(record);
            } else if !ask.is_answerable() {
                return Ok(Taken::Never);
            }
        }
        if answers.len() < self.asks.len() {
            return Ok(Taken::NotYet);
        }
        change(cx, &self.id, edit).await?;
        Ok(Taken::Answers(answers))
    }
}

/// Says that a process has stopped waiting for answers. Its asks stay open.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Release {
    pub id: String,
    pub waiter: Process,
}

impl Action for Release {
    const NAME: &str = "work.release";
    const ACCESS: Access = Access::Local;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let edit = Work(&*cx.fields(KIND, &self.id).await?).release(&here(cx, self.waiter));
        change(cx, &self.id, edit).await.map(drop)
    }
}
