//! The account's ledger, and its budget.

use std::{collections::BTreeMap, sync::Arc};

use belfry_domain::{
    Edit, Fields,
    notifications::{Event, Notice},
    usage::{
        self, ALERT_KIND, Cap, Dimension, Graph, RowShare, Scope, Share, Usd,
        ledger::{self, Account, Line, METER_KIND, OVERLAPPING, PAGE_KIND, RECENT, ROW_KIND, Writer},
    },
    work::{self, Work},
};
use jiff::{ToSpan, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, ActionError, Context, Query, Result, notifications, settings};

/// How the month stands against its cap.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    /// Such as `2027-01`.
    pub month: String,
    pub month_usd: Usd,
    pub monthly_cap_usd: Usd,
    pub cap_reached: bool,
    /// Why new turns are refused, and how to go on.
    pub refusal: Option<String>,
    pub time_zone: String,
}

/// Adds a cost to the ledger, and raises whatever alerts it calls for.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub usd: Usd,
    pub provider: Option<String>,
    pub role: Option<String>,
    /// The row's lane, unless given.
    pub lane: Option<String>,
    /// The Work row that spent it.
    pub id: Option<String>,
    /// Makes `usd` the total so far of the report with this key, so that a repeat adds nothing.
    pub report: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    pub added_usd: Usd,
    #[serde(flatten)]
    pub budget: Budget,
}

impl Action for Record {
    const NAME: &str = "usage.record";
    const ACCESS: Access = Access::Local;
    type Output = Recorded;

    fn texts(&mut self) -> Vec<&mut String> {
        self.lane.iter_mut().collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Recorded> {
        let usd = self.usd.recordable().map_err(ActionError::invalid)?;
        if self.report.as_ref().is_some_and(|key| !(1..=REPORT_BYTES).contains(&key.len())) {
            return Err(ActionError::Invalid(format!("a report's key has 1 to {REPORT_BYTES} bytes")));
        }
        let spender = match &self.id {
            Some(typed) => Some(Spender::find(cx, typed).await?),
            None => None,
        };
        let mut month = Month::read(cx).await?;
        let lane = self.lane.or_else(|| spender.as_ref()?.lane.clone());
        let account = Account::new(self.provider.as_deref(), self.role.as_deref(), lane.as_deref());
        let mut line =
            Line { day: month.today, account, row: spender.as_ref().map(|row| row.id.clone()), usd };

        let writer = Writer(cx.writer());
        if let Some(key) = &self.report {
            let (new, edit) = writer.advance(&*cx.fields(METER_KIND, key).await?, &line).unwrap_or_default();
            cx.edit(METER_KIND, key, edit).await?;
            line.usd = new;
        }
        if line.usd > Usd::ZERO {
            let page = writer.page_for(month.pages.iter().map(|(id, page)| (&**id, &**page)), &line);
            count(cx, PAGE_KIND, &page, &line).await?;
            if let Some(spender) = spender {
                spender.charge(cx, &line, &month.corrections).await?;
            }
            month.spent += line.usd;
            month.alert(cx).await?;
        }
        Ok(Recorded { added_usd: line.usd, budget: month.budget() })
    }
}

/// Says how the month stands against its cap. A launcher refuses new turns while there is a `refusal`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Check {}

impl Action for Check {
    const NAME: &str = "usage.budget";
    const ACCESS: Access = Access::Local;
    type Output = Budget;

    async fn run(self, cx: &mut Context<'_>) -> Result<Budget> {
        Ok(Month::read(cx).await?.budget())
    }
}

/// Raises the monthly alert that a merge or a lower cap calls for, which no one record did.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Review {}

impl Action for Review {
    const NAME: &str = "usage.review";
    const ACCESS: Access = Access::Node;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        Month::read(cx).await?.alert(cx).await
    }
}

/// Shows this month's spending, by provider, role, lane and row.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Show {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageSummary {
    #[serde(flatten)]
    pub budget: Budget,
    pub today_usd: Usd,
    pub by_provider: Vec<Share>,
    pub by_role: Vec<Share>,
    pub by_lane: Vec<Share>,
    /// The ten dearest.
    pub by_row: Vec<RowShare>,
}

impl Action for Show {
    const NAME: &str = "usage.show";
    const ACCESS: Access = Access::Everyone;
    type Output = UsageSummary;

    async fn run(self, cx: &mut Context<'_>) -> Result<UsageSummary> {
        let month = Month::read(cx).await?;
        let lines = month.lines();
        let (rows, titles) = rows_since(cx, month.today.first_of_month(), &month.corrections).await?;
        Ok(UsageSummary {
            budget: month.budget(),
            today_usd: lines.iter().filter(|line| line.day == month.today).map(|line| line.usd).sum(),
            by_provider: usage::shares(&lines, Dimension::Provider),
            by_role: usage::shares(&lines, Dimension::Role),
            by_lane: usage::shares(&lines, Dimension::Lane),
            by_row: RowShare::dearest(rows.iter().filter(|line| month.has(line)), &titles),
        })
    }
}

/// Gives the daily, weekly and monthly graphs, with the dearest rows of each segment.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Graphs {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UsageGraphs {
    #[serde(flatten)]
    pub budget: Budget,
    pub graphs: Vec<Graph>,
}

impl Action for Graphs {
    const NAME: &str = "usage.graphs";
    const ACCESS: Access = Access::Everyone;
    type Output = UsageGraphs;

    async fn run(self, cx: &mut Context<'_>) -> Result<UsageGraphs> {
        let month = Month::read(cx).await?;
        let first = usage::first_graphed_day(month.today);
        let mut totals = month.corrections.clone();
        for start in first.series(1.month()).take_while(|&start| start <= month.today) {
            let pages = cx.list(Query::kind(PAGE_KIND).tag(&ledger::month_of(start))).await?;
            totals.extend(pages.iter().flat_map(|(_, page)| ledger::lines(page, None)));
        }
        let (rows, titles) = rows_since(cx, first, &month.corrections).await?;
        Ok(UsageGraphs {
            budget: month.budget(),
            graphs: usage::graphs(month.today, &totals, &rows, &titles),
        })
    }
}

/// Lists the whole ledger: every day's totals, and the split by row as far as it is kept.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ledger {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LedgerLines {
    pub days: Vec<Line>,
    pub rows: Vec<Line>,
}

impl Action for Ledger {
    const NAME: &str = "usage.ledger";
    const ACCESS: Access = Access::Local;
    type Output = LedgerLines;

    async fn run(self, cx: &mut Context<'_>) -> Result<LedgerLines> {
        let corrections = corrections(cx).await?;
        let pages = cx.list(Query::kind(PAGE_KIND)).await?;
        let days = pages.iter().flat_map(|(_, page)| ledger::lines(page, None));
        let days = days.chain(corrections.iter().map(|line| Line { row: None, ..line.clone() }));
        let (mut rows, _) = rows_since(cx, Date::ZERO, &corrections).await?;
        rows.retain(|line| line.row.is_some());
        Ok(LedgerLines { days: ledger::summed(days), rows: ledger::summed(rows) })
    }
}

/// What watchers see of a page.
pub(super) fn page(fields: &Fields) -> Vec<Line> {
    ledger::summed(ledger::lines(fields, None))
}

/// The present month of the account's calendar.
struct Month {
    zone: TimeZone,
    today: Date,
    cap: Cap,
    pages: Vec<(String, Arc<Fields>)>,
    /// For every month.
    corrections: Vec<Line>,
    spent: Usd,
}

impl Month {
    async fn read(cx: &mut Context<'_>) -> Result<Self> {
        let settings = settings::effective(cx, None).await?;
        let zone = settings.time_zone().unwrap_or(TimeZone::UTC);
        let today = zone.to_datetime(cx.now()).date();
        let pages = cx.list(Query::kind(PAGE_KIND).tag(&ledger::month_of(today))).await?;
        let corrections = corrections(cx).await?;
        let month =
            Self { zone, today, cap: Cap::of(Scope::Month, &settings), pages, corrections, spent: Usd::ZERO };
        Ok(Self { spent: month.lines().iter().map(|line| line.usd).sum(), ..month })
    }

    fn has(&self, line: &Line) -> bool {
        line.day.first_of_month() == self.today.first_of_month()
    }

    fn lines(&self) -> Vec<Line> {
        let counted = self.pages.iter().flat_map(|(_, page)| ledger::lines(page, None));
        counted.chain(self.corrections.iter().filter(|line| self.has(line)).cloned()).collect()
    }

    fn budget(&self) -> Budget {
        let cap_reached = self.cap.is_reached(self.spent);
        Budget {
            month: ledger::month_of(self.today),
            month_usd: self.spent,
            monthly_cap_usd: self.cap.limit,
            cap_reached,
            refusal: cap_reached.then(|| self.cap.refusal(self.spent)),
            time_zone: self.zone.iana_name().unwrap_or("UTC").into(),
        }
    }

    async fn alert(&self, cx: &mut Context<'_>) -> Result<()> {
        let name = self.today.strftime("%B").to_string();
        raise(cx, self.cap.alert(self.spent, &ledger::month_of(self.today), &name), None).await
    }
}

/// The Work row that a cost is put down to. It need not exist: a status line can run before the first hook.
struct Spender {
    id: String,
    title: Option<String>,
    lane: Option<String>,
    project: Option<String>,
    /// The row at the top of its family, which may be itself.
    mission: String,
}

impl Spender {
    async fn find(cx: &mut Context<'_>, typed: &str) -> Result<Self> {
        work::check_id(typed).map_err(ActionError::invalid)?;
        let (id, fields) = (typed.to_owned(), cx.fields(work::KIND, typed).await?);
        let mut mission = id.clone();
        for _ in 0..ANCESTORS {
            let Some(parent) = Work(&*cx.fields(work::KIND, &mission).await?).parent() else { break };
            mission = parent.id;
        }
        let row = Work(&fields);
        let title = (!fields.is_empty()).then(|| row.title());
        Ok(Self { id, title, lane: row.lane(), project: row.project(), mission })
    }

    async fn charge(self, cx: &mut Context<'_>, line: &Line, corrections: &[Line]) -> Result<()> {
        let Self { id, title, project, mission, .. } = self;
        cx.edit(ROW_KIND, &id, ledger::describe_row(title.as_deref(), &mission)).await?;
        count(cx, ROW_KIND, &id, line).await?;

        let settings = settings::effective(cx, project.as_deref()).await?;
        let scope = if line.account.role == "automation" { Scope::Automation } else { Scope::Session };
        let mut spent = row_total(cx, &id, corrections).await?;
        raise(cx, Cap::of(scope, &settings).alert(spent, &id, title.as_ref().unwrap_or(&id)), Some(&id))
            .await?;

        let mut family = cx.list(Query::kind(ROW_KIND).tag(&mission)).await?;
        family.retain(|(other, _)| *other != id);
        if family.is_empty() && mission == id {
            return Ok(());
        }
        for (relative, _) in &family {
            spent += row_total(cx, relative, corrections).await?;
        }
        let title = Work(&*cx.fields(work::KIND, &mission).await?).title();
        raise(cx, Cap::of(Scope::Mission, &settings).alert(spent, &mission, &title), Some(&mission)).await
    }
}

async fn count(cx: &mut Context<'_>, kind: &str, id: &str, line: &Line) -> Result<()> {
    let edit = Writer(cx.writer()).count(&*cx.fields(kind, id).await?, line);
    cx.edit(kind, id, edit).await.map(drop)
}

async fn corrections(cx: &mut Context<'_>) -> Result<Vec<Line>> {
    let meters = cx.list(Query::kind(METER_KIND).shelf(OVERLAPPING)).await?;
    Ok(meters.iter().flat_map(|(_, meter)| ledger::corrections(meter)).collect())
}

async fn row_total(cx: &mut Context<'_>, id: &str, corrections: &[Line]) -> Result<Usd> {
    let corrected: Usd =
        corrections.iter().filter(|line| line.row.as_deref() == Some(id)).map(|line| line.usd).sum();
    Ok(corrected + ledger::lines(&*cx.fields(ROW_KIND, id).await?, None).map(|line| line.usd).sum())
}

/// The lines and titles of at least the rows that have cost something since `day`.
async fn rows_since(
    cx: &mut Context<'_>,
    day: Date,
    corrections: &[Line],
) -> Result<(Vec<Line>, BTreeMap<String, String>)> {
    // A row ranks by the time of its last write, and a day begins up to a day earlier in some zone.
    let since = TimeZone::UTC
        .to_timestamp(day.saturating_sub(1.day()).into())
        .map_or(0, |time| time.as_microsecond());
    let rows = cx.list(Query::kind(ROW_KIND).shelf(RECENT).ranks(since, i64::MAX)).await?;
    let lines =
        rows.iter().flat_map(|(id, row)| ledger::lines(row, Some(id))).chain(corrections.iter().cloned());
    let titles = rows.iter().filter_map(|(id, row)| Some((id.clone(), ledger::row_title(row)?)));
    Ok((lines.collect(), titles.collect()))
}

/// The notification may expire, so a mark of its own says that the alert has been raised.
async fn raise(cx: &mut Context<'_>, alert: Option<usage::Alert>, row: Option<&str>) -> Result<()> {
    let Some(alert) = alert else { return Ok(()) };
    if cx.get(ALERT_KIND, &alert.id).await?.is_some() {
        return Ok(());
    }
    cx.edit(ALERT_KIND, &alert.id, Edit::new().set("raised", true)).await?;
    let event = if alert.reached { Event::BudgetCapReached } else { Event::BudgetWarning };
    let notice = Notice { work_id: row.map(Into::into), ..Notice::new(event, alert.title, alert.body) };
    notifications::raise(cx, &alert.id, notice).await
}

/// Holds an agent's name with its id for a chat.
const REPORT_BYTES: usize = 512;
/// Deeper than agents nest, and it ends a loop of parents.
const ANCESTORS: usize = 16;
