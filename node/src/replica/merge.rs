//! Taking in what other machines wrote.

use belfry_domain::Stamp;

use super::{
    Damage, Replica, Update,
    document::{Horizons, Incoming, Verdict},
    seen::Seen,
    update::Content,
    writer::{self, Shared},
};
use crate::store::{Name, StoreError};

/// Where updates come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// An entry, whose horizon holds from there on.
    Log,
    /// A chunk. The checkpoint's horizon comes first, and holds for all its documents.
    Checkpoint,
}

impl Replica {
    /// Merges a member's updates, and returns those that it had to set aside. `told` gathers the horizon in them.
    pub(crate) async fn merge(
        &mut self,
        updates: Vec<Update>,
        source: Source,
        told: &mut Seen,
    ) -> Result<Vec<(Name, Damage)>, StoreError> {
        self.load(updates.iter().filter(|update| update.is_document()).map(|update| &update.name)).await?;
        let mut damaged = Vec::new();
        for Update { name, content } in updates {
            let incoming = match content {
                Content::Change { generation, change } => Incoming::change(generation, &change),
                Content::Whole(record) => Incoming::whole(record),
                Content::Horizon(horizon) => {
                    self.look_for_a_twin(horizon.stamps()).await?;
                    told.extend(horizon.stamps());
                    if source == Source::Log {
                        self.adopt_horizon(&horizon);
                    }
                    continue;
                }
            };
            let theirs = if source == Source::Checkpoint { &*told } else { Seen::NONE };
            let outcome = match incoming {
                Ok(incoming) => self.merge_one(&name, incoming, theirs).await?,
                Err(damage) => Err(damage),
            };
            if let Err(damage) = outcome {
                self.progress.has_gaps = true;
                damaged.push((name, damage));
            }
        }
        Ok(damaged)
    }

    async fn merge_one(
        &mut self,
        name: &Name,
        incoming: Incoming,
        theirs: &Seen,
    ) -> Result<Result<(), Damage>, StoreError> {
        let stamps = incoming.stamps();
        self.look_for_a_twin(stamps.iter().copied()).await?;
        self.horizon.load(&mut self.store, stamps).await?;
        if self.unsealed.remove(name) {
            self.seal_one(name);
        }
        self.trim_seen(name).await?;
        let was_blank = self.touch(name, false).is_blank();
        let horizons = Horizons { ours: &self.horizon.known, theirs, has_gaps: self.progress.has_gaps };
        let verdict = self.cache.get(name).document.merge(&name.kind, incoming, horizons);
        let mut has_repaired = self.seal_one(name);
        match verdict {
            Ok(Verdict::Complete) if !was_blank => self.no_longer_owed.push(name.clone()),
            // The relay may not have that either.
            Ok(Verdict::Stale) => {
                let content = Content::Whole(self.cache.get(name).document.record());
                self.outbox.push(Update { name: name.clone(), content });
                has_repaired = true;
            }
            _ => {}
        }
        self.repairs += u64::from(has_repaired);
        Ok(verdict.map(drop))
    }

    /// If a copy of this running machine has used one of its writers, each would take the other's writes for ones
    /// that it has seen and dropped. So those that the relay has not acknowledged are made again, by a new writer.
    async fn look_for_a_twin(&mut self, stamps: impl Iterator<Item = Stamp>) -> Result<(), StoreError> {
        for stamp in stamps {
            let Some(Shared { last, names }) = self.writer.take_if_shared(stamp, &mut self.rng) else {
                continue;
            };
            tracing::warn!("a copy of this machine is running, or has run since this one was saved");
            self.load(&names).await?;
            // A higher one, so that each new stamp beats the old.
            let writer = last.writer + 1 + writer::unused(&mut self.rng).writer;
            for name in names {
                let stamps = self.touch(&name, false).reassign(last, writer);
                self.progress.unannounced.extend(stamps);
                self.repairs += u64::from(self.seal_one(&name));
            }
        }
        Ok(())
    }
}
