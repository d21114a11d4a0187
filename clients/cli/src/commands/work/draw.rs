//! Rows, drawn for a terminal.

use std::fmt::Write;

use belfry_domain::{
    ids::Family,
    text::{clip, one_line},
    work::{AskView, ChildReport, Row},
};
use jiff::tz::TimeZone;

use crate::{
    duration::ago,
    table::{table, terminal_columns},
};

/// A narrow terminal loses whole columns, so that titles and questions stay readable.
pub(super) fn board(rows: &[Row]) -> String {
    let lines = rows.iter().zip(short_ids(rows)).map(|(row, id)| cells(row, id));
    match terminal_columns().unwrap_or(usize::MAX) {
        ..72 => columns(lines, [0, 1, 5, 6]),
        72..120 => columns(lines, [0, 1, 2, 5, 6]),
        120.. => columns(lines, [0, 1, 2, 3, 4, 5, 6]),
    }
}

/// One line that says where a row stands. It begins with the id.
pub(super) fn line(row: &Row) -> String {
    one_line(&format!("{} {}: {}", row.id, row.title, row.status.phase_label))
}

pub(super) fn child_report(report: &ChildReport) -> String {
    let ended = if report.failed { "failed" } else { "finished" };
    let heading = one_line(&format!("Subagent {} {ended}: {}", report.id, report.title));
    format!("\n{heading}\n{}", quoted(report.message.as_deref().unwrap_or_default())).trim_end().into()
}

/// Everything about one row.
pub(super) fn page(row: &Row) -> String {
    let status = &row.status;
    let wakes = status
        .snoozed_until
        .map(|until| until.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string());
    let facts = [
        ("Id", Some(&row.id)),
        ("Phase", Some(&status.phase_label)),
        ("Stale", status.stale_label.as_ref()),
        ("Reason", row.reason.as_ref()),
        ("Wakes", wakes.as_ref()),
        ("Note", row.note.as_ref()),
        ("Agent", row.agent.as_ref()),
        ("Machine", row.machine.as_ref()),
        ("Project", row.project.as_ref()),
        ("Lane", row.lane.as_ref()),
        ("Parent", row.parent_id.as_ref()),
        ("Muted", Some(&"yes".into()).filter(|_| row.muted)),
        ("Updated", Some(&ago(Some(row.updated_at)))),
    ]
    .map(|(name, value)| value.map(|value| format!("  {name:<9}{}\n", one_line(value))));
    let mut page = one_line(&row.title) + "\n" + &String::from_iter(facts.into_iter().flatten());
    if let Some(message) = &row.last_message {
        _ = write!(page, "\nLast message\n{}", quoted(message));
    }
    if let Some(report) = &row.child_report {
        _ = writeln!(page, "{}", child_report(report));
    }
    page.extend(row.asks.iter().map(|open| ask(row, open)));
    if !row.answers.is_empty() {
        page += "\nAnswers\n";
    }
    for answer in &row.answers {
        _ = writeln!(
            page,
            "  {}",
            one_line(&format!("{} → {} ({})", answer.question, answer.text, answer.label))
        );
    }
    page
}

fn ask(row: &Row, ask: &AskView) -> String {
    let folder = ask.folder.as_ref().map(|folder| format!(", in {}", one_line(folder))).unwrap_or_default();
    let detail = ask.detail.as_ref().map(|detail| format!("  |\n{}", quoted(detail))).unwrap_or_default();
    let options = if ask.options.is_empty() {
        String::new()
    } else {
        format!("  Options: {}\n", ask.options.join(" / "))
    };
    let how = ask
        .hint
        .clone()
        .unwrap_or_else(|| format!("belfry work answer TEXT --id {} --ask {}", row.id, ask.id));
    format!("\nAsk {}{folder}\n{}{detail}{options}  {how}\n", ask.id, quoted(&ask.text))
}

fn cells(row: &Row, id: String) -> [String; 7] {
    let asked = row.asks.first().map(|ask| &ask.text);
    let news = asked.or(row.reason.as_ref()).or(row.note.as_ref()).or(row.last_message.as_ref());
    let status: Vec<_> = row.status.stale_label.iter().chain(news).map(String::as_str).collect();
    let project = row.project.as_deref().and_then(|project| project.rsplit('/').next());
    let place: Vec<_> = project.into_iter().chain(row.lane.as_deref()).collect();
    [
        id,
        row.status.phase_label.clone(),
        row.machine.clone().unwrap_or_default(),
        place.join(":"),
        ago(Some(row.updated_at)),
        row.title.clone(),
        clip(&status.join(" · "), STATUS_GRAPHEMES, usize::MAX).into_owned(),
    ]
}

/// A table of only these columns.
fn columns<const N: usize>(lines: impl Iterator<Item = [String; 7]>, shown: [usize; N]) -> String {
    table(shown.map(|column| HEADINGS[column]), lines.map(|line| shown.map(|column| line[column].clone())))
}

/// Each generated id cut to a prefix that no other of these rows shares.
fn short_ids(rows: &[Row]) -> Vec<String> {
    let mut sorted: Vec<_> = rows.iter().map(|row| row.id.as_str()).collect();
    sorted.sort_unstable();
    let shorten = |row: &Row| {
        if row.chosen_id || !Family::Row.generates(&row.id) {
            return row.id.clone();
        }
        let place = sorted.partition_point(|id| *id < row.id.as_str());
        let neighbours = [place.wrapping_sub(1), place + 1].into_iter().filter_map(|place| sorted.get(place));
        let shared =
            neighbours.map(|id| id.chars().zip(row.id.chars()).take_while(|(a, b)| a == b).count()).max();
        row.id.chars().take(SHORT_ID.max(shared.unwrap_or(0) + 1)).collect()
    };
    rows.iter().map(shorten).collect()
}

/// Marked line by line, so that an agent's text cannot pass for Belfry's own.
fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("  | {line}\n")).collect()
}

const HEADINGS: [&str; 7] = ["ID", "PHASE", "MACHINE", "PROJECT", "UPDATED", "TITLE", "STATUS"];
/// As long as a note.
const STATUS_GRAPHEMES: usize = 200;
const SHORT_ID: usize = 8;
