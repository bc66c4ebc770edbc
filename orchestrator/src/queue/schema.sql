-- Version 1 of the queue's database. Times are in seconds since 1970.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid INTEGER NOT NULL,
    name TEXT NOT NULL,
    output TEXT NOT NULL,
    spec TEXT NOT NULL,
    file_bytes INTEGER NOT NULL,
    submitted REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    passed INTEGER NOT NULL DEFAULT 0,
    cancelling INTEGER NOT NULL DEFAULT 0,
    started REAL,
    ended REAL,
    result TEXT,
    error TEXT
) STRICT;
CREATE INDEX jobs_by_state ON jobs (state, id);
CREATE UNIQUE INDEX unfinished_outputs ON jobs (output) WHERE state IN ('queued', 'running');

-- So that limits and metrics cost the same however many jobs there are.
CREATE TABLE counts (
    uid INTEGER NOT NULL,
    state TEXT NOT NULL,
    jobs INTEGER NOT NULL,
    PRIMARY KEY (uid, state)
) STRICT;
CREATE TRIGGER count_new AFTER INSERT ON jobs BEGIN
    INSERT INTO counts VALUES (new.uid, new.state, 1) ON CONFLICT DO UPDATE SET jobs = jobs + 1;
END;
CREATE TRIGGER count_changed AFTER UPDATE OF state ON jobs BEGIN
    UPDATE counts SET jobs = jobs - 1 WHERE uid = old.uid AND state = old.state;
    INSERT INTO counts VALUES (new.uid, new.state, 1) ON CONFLICT DO UPDATE SET jobs = jobs + 1;
END;

-- Each user's token for the status page.
CREATE TABLE tokens (uid INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE) STRICT;

-- Its one row. The tag keeps this queue's clusters apart from another's.
CREATE TABLE queue (testbed TEXT NOT NULL, tag TEXT NOT NULL, port INTEGER NOT NULL) STRICT;

PRAGMA user_version = 1;
