//! Completing the start of an id. Every other action takes ids whole, so that a retry or a late command cannot
//! land on something else.

use belfry_domain::{
    devices,
    ids::{self, Family},
    notifications, secrets,
    work::{self, Phase, Work},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, ActionError, Context, Query, Result, push};

/// Gives the one generated id that a person typed the start of, or else what they typed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Complete {
    pub family: Family,
    pub typed: String,
    /// For an ask, its row. Without it, any row that needs you.
    pub row: Option<String>,
}

impl Action for Complete {
    const NAME: &str = "ids.complete";
    const ACCESS: Access = Access::Local;
    type Output = String;

    async fn run(self, cx: &mut Context<'_>) -> Result<String> {
        let Self { family, typed, row } = self;
        let known = match family {
            Family::Row => documents(cx, work::KIND, &typed).await?,
            Family::Notification => documents(cx, notifications::KIND, &typed).await?,
            Family::SecretRequest => documents(cx, secrets::request::KIND, &typed).await?,
            Family::Ask => asks(cx, row.as_deref()).await?,
            Family::Device => members(cx).await?,
            Family::Route => routes(cx).await?,
        };
        if known.whole.iter().any(|name| name.eq_ignore_ascii_case(&typed)) {
            return Ok(typed);
        }
        let fitting: Vec<_> = known.generated.iter().filter(|id| family.abbreviates(&typed, id)).collect();
        match fitting[..] {
            [] => Ok(typed),
            [id] => Ok(id.clone()),
            [first, second, ..] => Err(ActionError::Invalid(format!(
                "`{typed}` could be {first} or {second}; give more of the id"
            ))),
        }
    }
}

#[derive(Default)]
struct Known {
    generated: Vec<String>,
    /// Ids and names that stand only for themselves, even once what they named is gone.
    whole: Vec<String>,
}

async fn documents(cx: &mut Context<'_>, kind: &str, typed: &str) -> Result<Known> {
    let (mut known, begun) = (Known::default(), Query::kind(kind).id_prefix(typed));
    for (id, fields) in cx.list(begun).await? {
        if !ids::is_chosen(&fields) {
            known.generated.push(id.clone());
        }
        known.whole.push(id);
    }
    known.whole.extend(cx.list(begun.deleted()).await?.into_iter().map(|(id, _)| id));
    Ok(known)
}

async fn asks(cx: &mut Context<'_>, row: Option<&str>) -> Result<Known> {
    let rows = match row {
        Some(id) => vec![(id.into(), cx.fields(work::KIND, id).await?)],
        None => cx.list(Query::kind(work::KIND).shelf(Phase::NeedsYou.name())).await?,
    };
    let mut known = Known::default();
    for ask in rows.iter().flat_map(|(_, fields)| Work(fields).asks()) {
        if !ask.has_chosen_id() {
            known.generated.push(ask.id.into());
        }
        known.whole.push(ask.id.into());
    }
    Ok(known)
}

async fn members(cx: &mut Context<'_>) -> Result<Known> {
    let past_and_present = cx.list(Query::kind(devices::KIND)).await?;
    Ok(Known {
        generated: cx.roster().members().map(|seat| seat.id.to_string()).collect(),
        whole: past_and_present.iter().filter_map(|(_, profile)| profile.get("name")).collect(),
    })
}

async fn routes(cx: &mut Context<'_>) -> Result<Known> {
    let routes = push::Routes {}.run(cx).await?;
    let (generated, whole) = routes.into_iter().map(|route| (route.id, route.name)).unzip();
    Ok(Known { generated, whole })
}
