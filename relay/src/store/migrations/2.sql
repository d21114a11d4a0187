-- The device that has the code to itself, and its latest connection.
ALTER TABLE invitations ADD COLUMN device BYTEA;
ALTER TABLE invitations ADD COLUMN knocker BYTEA;
-- Set once the inviter has been told that the device was added and never came.
ALTER TABLE invitations ADD COLUMN given_up BIGINT NOT NULL DEFAULT 0;

-- When its latest connection began. `last_seen` also moves when a restored relay ends the backup's connections.
ALTER TABLE devices ADD COLUMN connected_at BIGINT;

-- Each account's latest removal, which every relay copies to its folder.
CREATE TABLE removals (
    account BYTEA PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    roster_length BIGINT NOT NULL,
    number BIGINT NOT NULL
);
CREATE INDEX removals_in_order ON removals (number);
INSERT INTO removals SELECT id, roster_length, 1 FROM accounts;

-- One row, whose lock makes removals commit in the order of their numbers.
CREATE TABLE removal_count (
    number BIGINT NOT NULL
);
INSERT INTO removal_count VALUES (1);

CREATE TABLE starts (
    started_at BIGINT PRIMARY KEY
);
