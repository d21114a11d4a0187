//! What the work says of itself.

use belfry_domain::{
    ids::{self, Family},
    work::{self, KIND, Outcome, Parent, Place, Relation, Row, Turn, Work},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{change, find, present, revise};
use crate::actions::{Access, Action, Context, Result, projects};

/// Makes a row, or sets the one with this id to work again.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    pub id: Option<String>,
    /// Nobody chose the id: it is random, or the one that an agent gave its chat.
    #[serde(default)]
    pub generated: bool,
    pub title: String,
    pub lane: Option<String>,
    /// The parent row's id. It needs a `type`.
    pub parent: Option<String>,
    #[serde(rename = "type")]
    pub relation: Option<Relation>,
    #[serde(flatten)]
    pub place: Place,
}

impl Action for Start {
    const NAME: &str = "work.start";
    const ACCESS: Access = Access::Local;
    type Output = Row;

    fn subject(&self) -> Option<(&'static str, &str)> {
        Some((KIND, self.id.as_deref()?))
    }

    fn texts(&mut self) -> Vec<&mut String> {
        [&mut self.title].into_iter().chain(&mut self.lane).chain(&mut self.place.branch).collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        let is_chosen = self.id.is_some() && !self.generated;
        let id = self.id.unwrap_or_else(|| cx.new_id(KIND));
        work::check_id(&id)?;
        let parent = match (self.parent, self.relation) {
            (Some(id), Some(relation)) => {
                find(cx, &id).await?;
                Some(Parent { id, relation })
            }
            (None, None) => None,
            _ => return Err(work::Error::UntypedParent.into()),
        };
        if parent.as_ref().is_some_and(|parent| parent.id == id) {
            return Err(work::Error::OwnParent.into());
        }
        projects::introduce(cx, self.place.project.as_deref(), &self.place.lineage).await?;
        let (lane, machine) = (self.lane.as_deref(), &cx.me().to_string());
        let start = work::Start { title: &self.title, lane, parent, place: self.place, machine };
        let before = cx.fields(KIND, &id).await?;
        let mut edit = Work(&before).start(start)?;
        if before.is_empty() && is_chosen {
            edit = edit.and(ids::choose(Family::Row, &id));
        }
        let fields = change(cx, &id, edit).await?;
        present(cx, &id, &fields).await
    }
}

/// Sets a row's status line, cut to fit. The phase does not change.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub id: String,
    pub text: String,
}

impl Action for Note {
    const NAME: &str = "work.note";
    const ACCESS: Access = Access::Local;
    type Output = ();

    fn subject(&self) -> Option<(&'static str, &str)> {
        Some((KIND, &self.id))
    }

    fn texts(&mut self) -> Vec<&mut String> {
        vec![&mut self.text]
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        find(cx, &self.id).await?;
        cx.edit(KIND, &self.id, Work::note(&self.text)).await.map(drop)
    }
}

/// Renames a row or its lane. An empty lane goes back to the branch.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Update {
    pub id: String,
    pub title: Option<String>,
    pub lane: Option<String>,
}

impl Action for Update {
    const NAME: &str = "work.update";
    const ACCESS: Access = Access::Local;
    type Output = Row;

    fn texts(&mut self) -> Vec<&mut String> {
        self.title.iter_mut().chain(&mut self.lane).collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| work.rename(self.title.as_deref(), self.lane.as_deref())).await
    }
}

/// Declares a row done, and withdraws its open asks.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Done {
    pub id: String,
}

impl Action for Done {
    const NAME: &str = "work.done";
    const ACCESS: Access = Access::Local;
    type Output = Row;

    fn subject(&self) -> Option<(&'static str, &str)> {
        Some((KIND, &self.id))
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| Ok(work.finish(Outcome::Finished, None))).await
    }
}

/// Declares a row failed, and withdraws its open asks.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Fail {
    pub id: String,
    pub reason: Option<String>,
}

impl Action for Fail {
    const NAME: &str = "work.fail";
    const ACCESS: Access = Access::Local;
    type Output = Row;

    fn texts(&mut self) -> Vec<&mut String> {
        self.reason.iter_mut().collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| Ok(work.finish(Outcome::Failed, self.reason.as_deref()))).await
    }
}

/// Ends a tracked command's row. A failure that the command itself declared is kept.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Exit {
    pub id: String,
    /// How it failed, if it did.
    pub failure: Option<String>,
}

impl Action for Exit {
    const NAME: &str = "work.exit";
    const ACCESS: Access = Access::Local;
    type Output = Row;

    fn texts(&mut self) -> Vec<&mut String> {
        self.failure.iter_mut().collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        let plan = |work: Work| {
            let exit = work.exit(Outcome::Finished, None);
            let has_failed = matches!(work.turn(), Turn::Ended(end) if end.is_failure() && end.declared);
            Ok(match self.failure.filter(|_| !has_failed) {
                Some(failure) => exit.and(work.finish(Outcome::Failed, Some(&failure))),
                None => exit,
            })
        };
        revise(cx, &self.id, plan).await
    }
}
