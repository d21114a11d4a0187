//! What another machine's write calls for here: an answer to a secret request is taken, a secret's key goes to
//! holders that lack it, and spending that passes a threshold only once merged raises its alert.

use belfry_domain::{
    secrets::{self, request},
    settings,
    usage::ledger,
};

use crate::{
    actions::{
        Action,
        secrets::{Settle, requests::Collect},
        usage::Review,
    },
    serve::{Handle, Lagged},
};

pub(super) async fn run(handle: Handle) {
    let mut subscription = handle.subscribe();
    let (mut keys, mut answers, mut spending) = (true, true, true);
    loop {
        if keys {
            perform(&handle, Settle {}).await;
        }
        if answers {
            perform(&handle, Collect {}).await;
        }
        if spending {
            perform(&handle, Review {}).await;
        }
        (keys, answers, spending) = match subscription.next().await {
            Ok(news) => {
                let changed = |kind| news.documents.iter().filter(move |changed| changed.name.kind == kind);
                let merged = |kind| changed(kind).any(|changed| !changed.local);
                let cap = |fields| settings::scope::value(fields, "budget.monthlyCap");
                let cap_moved =
                    changed(settings::KIND).any(|changed| cap(&changed.before) != cap(&changed.after));
                (merged(secrets::KIND), merged(request::KIND), merged(ledger::PAGE_KIND) || cap_moved)
            }
            Err(Lagged) => (true, true, true),
        };
    }
}

async fn perform<A: Action>(handle: &Handle, action: A) {
    if let Err(error) = handle.run(action).await {
        tracing::warn!(action = A::NAME, %error, "a follow-up failed");
    }
}
