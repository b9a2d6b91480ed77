-- Background work, and the principals that call in from outside.

CREATE TABLE consumers (
    principal TEXT PRIMARY KEY REFERENCES principals ON DELETE CASCADE,
    token_hash TEXT NOT NULL UNIQUE,
    scopes TEXT NOT NULL
);

CREATE TABLE sources (
    principal TEXT PRIMARY KEY REFERENCES principals ON DELETE CASCADE,
    secret TEXT NOT NULL, -- checking a signature takes the secret itself, so it cannot be hashed
    added_by TEXT NOT NULL REFERENCES principals
);

CREATE TABLE received_hooks (
    source TEXT NOT NULL REFERENCES sources ON DELETE CASCADE,
    delivery TEXT NOT NULL,
    PRIMARY KEY (source, delivery)
) WITHOUT ROWID;

CREATE TABLE notifications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    recipient TEXT NOT NULL REFERENCES principals ON DELETE CASCADE,
    subscription TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX notifications_by_recipient ON notifications (recipient);

CREATE TABLE subscriptions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL REFERENCES principals ON DELETE CASCADE,
    created REAL NOT NULL,
    seen_event INTEGER NOT NULL, -- every event up to this one has been matched against it
    document TEXT NOT NULL -- its file as JSON, with paths from the workspace
);

CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    principal TEXT NOT NULL REFERENCES principals,
    file TEXT NOT NULL,
    inputs TEXT NOT NULL,
    max_attempts INTEGER NOT NULL,
    cron TEXT,
    timezone TEXT NOT NULL,
    every REAL,
    at REAL,
    due REAL, -- NULL when it will not come again
    last_run TEXT REFERENCES runs (id) ON DELETE SET NULL,
    error TEXT
);
CREATE INDEX schedules_due ON schedules (due);

-- The one queue. A row is a run to carry out, or a delivery of events to a subscription.
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    created REAL NOT NULL,
    due REAL, -- when a worker may claim it
    worker TEXT, -- who has claimed it
    failures INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL,
    error TEXT,
    -- A run.
    run_id TEXT UNIQUE REFERENCES runs (id) ON DELETE CASCADE,
    after_run TEXT,
    lineage TEXT, -- the subscriptions that led to it
    -- A delivery. `action` is its completion record: the actions before that one are done.
    subscription TEXT REFERENCES subscriptions (name) ON DELETE CASCADE,
    action INTEGER,
    batch INTEGER NOT NULL DEFAULT 0, -- it is for that one action, which accumulates
    room INTEGER, -- how many more events the batch takes; NULL once it is closed
    CHECK ((run_id IS NULL) != (subscription IS NULL))
);
CREATE INDEX jobs_due ON jobs (subscription, due);
CREATE INDEX jobs_claimed ON jobs (subscription) WHERE worker IS NOT NULL;
CREATE INDEX jobs_after ON jobs (after_run) WHERE after_run IS NOT NULL;
CREATE UNIQUE INDEX jobs_filling ON jobs (subscription, action) WHERE room IS NOT NULL;
CREATE INDEX runs_by_state ON runs (state);

-- Copies, so that pruning a run takes nothing out of a buffer.
CREATE TABLE delivery_events (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    event_id INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (job, event_id)
);

-- A trigger, because the run that a job waits for may be completed by any process, and need not be a job itself.
CREATE TRIGGER release_followers AFTER UPDATE OF state ON runs WHEN new.state = 'completed'
BEGIN
    UPDATE jobs SET due = new.ended, after_run = NULL WHERE after_run = new.id;
END;

-- A job's state follows its run's, so it stays true when a person resumes or cancels the run by hand.
CREATE VIEW job_states AS
SELECT jobs.*, runs.workflow, runs.state AS run_state, runs.heartbeat, CASE
    WHEN runs.state = 'completed' THEN 'completed'
    WHEN worker IS NOT NULL OR runs.state = 'running' THEN 'running'
    WHEN runs.state = 'waiting' THEN 'waiting'
    WHEN runs.state IN ('failed', 'cancelled') THEN 'dead'
    WHEN run_id IS NULL AND due IS NULL AND room IS NULL THEN 'dead'
    ELSE 'pending'
END AS state
FROM jobs LEFT JOIN runs ON runs.id = jobs.run_id;
