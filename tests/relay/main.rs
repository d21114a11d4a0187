//! The relay by itself: stories of sessions, each told on both databases, and its listeners.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod admission;
mod checkpoints;
mod files;
mod golden;
mod listeners;
mod log;
mod mail;
mod stage;

use belfry_relay::Store;
use belfry_tests::harness::Postgres;

/// Makes a test of each story on SQLite, and one test of them all on PostgreSQL.
macro_rules! stories {
    ($($module:ident: [$($story:ident),* $(,)?],)*) => {
        mod on_sqlite {
            $($(
                #[tokio::test]
                async fn $story() {
                    let store = super::Store::in_memory().await.unwrap();
                    super::$module::$story(super::stage::Stage::new(store).await).await;
                }
            )*)*
        }

        #[tokio::test]
        #[ignore = "needs PostgreSQL"]
        async fn every_story_on_postgres() {
            let postgres = Postgres::start();
            let url = postgres.database();
            $($(
                println!("{}", stringify!($story));
                postgres.sql(&url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
                let data = tempfile::tempdir().unwrap();
                let store = Store::postgres(&url, data.path()).await.unwrap();
                Box::pin($module::$story(stage::Stage::new(store).await)).await;
            )*)*
        }
    };
}

stories! {
    admission: [
        a_hello_is_refused_for_each_thing_wrong_with_it,
        a_hello_brings_the_records_that_the_relay_lacks,
        a_removal_shuts_the_device_out_even_if_it_hears_nothing_of_it,
        a_device_barred_on_a_restored_relay_is_shown_the_roster,
        an_extension_is_taken_whole_or_not_at_all,
        a_move_sends_everyone_on_until_the_account_moves_back,
        a_deleted_account_stays_deleted,
        an_embedded_relay_serves_one_account_at_a_time,
        presence_follows_connections,
    ],
    log: [
        an_entry_reaches_the_others_and_waits_for_the_absent,
        appends_count_up_and_bear_their_authors_seat,
        an_entry_for_another_roster_uses_up_its_number,
        a_cursor_from_another_log_is_not_recognised,
        lost_events_lose_no_entry,
        a_slow_reader_is_sent_one_batch_at_a_time,
        accounts_see_nothing_of_each_other,
    ],
    checkpoints: [
        the_log_is_dropped_one_checkpoint_behind,
        a_checkpoint_that_is_not_whole_and_later_changes_nothing,
        a_reader_is_told_when_its_checkpoint_is_dropped,
        a_checkpoint_is_asked_for_as_the_log_grows,
        a_full_account_can_still_remove_a_device_and_make_room,
    ],
    mail: [
        a_code_admits_one_joiner,
        a_code_expires_and_an_inviter_may_be_absent,
        a_joiner_may_knock_again_and_its_dead_connection_takes_nothing_back,
        a_joiner_that_is_given_up_cannot_arrive_until_its_inviter_has_decided,
        a_command_goes_to_one_machine_and_its_result_comes_back,
        mail_passes_in_order_to_another_machine,
        a_machines_dead_connection_does_not_hold_its_mail,
        a_viewer_gets_the_newest_views_and_never_the_log,
        a_push_is_committed_with_its_entry_and_its_outcome_comes_back,
        a_removal_takes_the_devices_mail_and_pushes,
        what_is_over_a_limit_is_refused,
    ],
}
