-- Every write of this writer up to this time has been merged here.
CREATE TABLE horizon (writer INTEGER PRIMARY KEY, micros INTEGER NOT NULL) STRICT;
