//! What a removed device left waiting.
//!
//! Its commands wait at the relay. An answer that a machine has already written down waits in its row or request
//! until the asking machine takes it. The remover withdraws those, and the asker refuses any that it is first to see.

use belfry_domain::{
    Edit,
    secrets::request,
    text,
    work::{self, Delivery, Phase, Work},
};
use serde_json::Value;

use super::{Context, Query, Result};

/// Withdraws the waiting answers of every removed device.
pub(crate) async fn drop_answers(cx: &mut Context<'_>) -> Result<()> {
    for shelf in [Phase::NeedsYou, Phase::Working, Phase::Done, Phase::Failed] {
        for (id, _) in cx.list(Query::kind(work::KIND).shelf(shelf.name()).limit(ROWS_SEARCHED)).await? {
            drop_answers_in_row(cx, &id).await?;
        }
    }
    for (id, _) in cx.list(Query::kind(request::KIND).shelf(request::ANSWERED)).await? {
        drop_answer_to_request(cx, &id).await?;
    }
    Ok(())
}

/// Those asks are then open again.
pub(super) async fn drop_answers_in_row(cx: &mut Context<'_>, row: &str) -> Result<()> {
    let (fields, mut edit) = (cx.fields(work::KIND, row).await?, Edit::new());
    for ask in Work(&fields).asks() {
        let answers = ask.answers();
        if answers.iter().any(|answer| answer.delivery == Delivery::Waiting) {
            for answer in answers.iter().filter(|answer| is_dropped(cx, &answer.by, || answer_in(row))) {
                edit = edit.and(ask.retract(&answer.by));
            }
        }
    }
    if !edit.is_empty() {
        cx.edit(work::KIND, row, edit).await?;
    }
    Ok(())
}

pub(super) async fn drop_answer_to_request(cx: &mut Context<'_>, id: &str) -> Result<()> {
    let fields = cx.fields(request::KIND, id).await?;
    if request::answerer(&fields).is_some_and(|by| is_dropped(cx, &by, || SECRET_ANSWER.into())) {
        cx.edit(request::KIND, id, request::reopen()).await?;
    }
    Ok(())
}

/// A command, for a person. `None` for what an app sends by itself. No value is quoted, since any may be a secret.
pub(crate) fn describe(method: &str, params: &Value) -> Option<String> {
    Some(match (method, params["id"].as_str(), params["key"].as_str()) {
        ("presence.touch" | "push.received", ..) => return None,
        ("work.answer", Some(row), _) => answer_in(row),
        ("secrets.answer", ..) => SECRET_ANSWER.into(),
        (_, Some(subject), _) | (_, _, Some(subject)) => format!("{} of {}", quote(method), quote(subject)),
        _ => quote(method),
    })
}

/// Whether that device's answer must go. If this machine is removing it, the person will be told.
fn is_dropped(cx: &mut Context<'_>, by: &str, what: impl FnOnce() -> String) -> bool {
    let account = &mut cx.state.account;
    let Some(device) = by.parse().ok().filter(|&device| account.distrusts(device)) else { return false };
    if let Some(removal) = account.removals.get_mut(&device) {
        removal.dropped.insert(what());
        cx.state.save_account();
    }
    true
}

fn answer_in(row: &str) -> String {
    format!("an answer in row {}", quote(row))
}

fn quote(text: &str) -> String {
    format!("`{}`", text::one_line(&text::clip(text, 60, 240)))
}

const SECRET_ANSWER: &str = "an answer to a request for a secret";
/// On each shelf, newest first. A process waits only on a recent row.
const ROWS_SEARCHED: usize = 1000;
