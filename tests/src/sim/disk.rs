//! SQL that makes a database's commits fail, as on a full disk: each statement works, and the commit does not.

macro_rules! fail_after_update_of {
    ($table:literal) => {
        concat!(
            "CREATE TEMP TABLE room (id INTEGER PRIMARY KEY);
             CREATE TEMP TABLE overflow (id REFERENCES room DEFERRABLE INITIALLY DEFERRED);
             CREATE TEMP TRIGGER overflows AFTER UPDATE ON main.",
            $table,
            " BEGIN INSERT INTO overflow VALUES (1); END;"
        )
    };
}

pub(super) const FAIL_NODE: &str = fail_after_update_of!("locals");
pub(super) const FAIL_RELAY: &str = fail_after_update_of!("accounts");
pub(super) const MEND: &str = "DROP TRIGGER overflows; DROP TABLE overflow; DROP TABLE room;";

/// What such a failure says.
pub(super) const FAILURE: &str = "FOREIGN KEY constraint failed";
