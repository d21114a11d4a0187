//! Devices that a machine has added, and that have never connected.
//!
//! Only the relay that took the knock can say that its device has not come. A relay that has lost the knock
//! says nothing, so a device that joined and then slept is never mistaken for one.

use belfry_sync_proto::limits::ARRIVAL_GRACE;

use super::{End, Member, Step, Topics, after};
use crate::store::{Awaited, Db};

impl Member {
    /// Tells the machine of each that is overdue, and notes when to look again.
    pub(super) async fn review_joiners(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        // Most often there is none, and that takes no lock to find out.
        if self.overdue(&mut step.store().db().await?, step.now).await?.is_empty() {
            return Ok(());
        }
        let mut db = step.store().begin().await?;
        let outcome = async {
            self.lock(step, &mut db).await?;
            for joiner in self.overdue(&mut db, step.now).await? {
                db.give_up(&self.connection, &joiner).await?;
            }
            Ok::<_, End>(())
        }
        .await;
        db.finish(outcome).await?;
        self.announce(step, Topics::INBOX);
        Ok(())
    }

    async fn overdue(&mut self, db: &mut Db<'_>, now: i64) -> Result<Vec<Awaited>, End> {
        let due = |joiner: &Awaited| after(joiner.expires_at, ARRIVAL_GRACE);
        let mut joiners = db.awaited(&self.connection).await?;
        joiners.retain(|joiner| self.roster.member(joiner.device).is_some());
        self.feed.joiner_due = joiners.iter().map(due).filter(|&due| due > now).min();
        joiners.retain(|joiner| due(joiner) <= now);
        Ok(joiners)
    }
}
