-- Times are seconds since 1970. Money is whole picodollars (1e-12 USD). docs/state-file.md describes every table.

CREATE TABLE principals (
    name TEXT PRIMARY KEY, -- "system", or KIND:NAME
    kind TEXT NOT NULL,
    created REAL NOT NULL,
    revoked REAL
);
INSERT INTO principals (name, kind, created) VALUES ('system', 'system', strftime('%s', 'now'));

CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    workflow TEXT NOT NULL,
    principal TEXT NOT NULL REFERENCES principals,
    depth INTEGER NOT NULL,
    state TEXT NOT NULL,
    exit_code INTEGER,
    created REAL NOT NULL,
    ended REAL,
    heartbeat REAL,
    cancelled_by TEXT REFERENCES principals,
    workspace TEXT NOT NULL,
    entry TEXT NOT NULL,
    rehearsal TEXT,
    scripted INTEGER NOT NULL DEFAULT 0,
    declares_output INTEGER NOT NULL DEFAULT 0,
    inputs TEXT NOT NULL,
    health TEXT,
    first_event INTEGER NOT NULL,
    -- For a waiting run: an event after `seen_event` with one of the `awaited` types, or `wake_at`, may let it go on.
    seen_event INTEGER,
    awaited TEXT,
    wake_at REAL
);

CREATE TABLE definitions (
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    path TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (run_id, path)
);

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    parent_id INTEGER, -- NULL for the run's root, whose path is empty
    name TEXT NOT NULL,
    path TEXT NOT NULL,
    origin TEXT NOT NULL,
    kind TEXT NOT NULL,
    depends_on TEXT,
    retired INTEGER NOT NULL DEFAULT 0, -- left behind by a new round or a reload, and kept as history
    state TEXT NOT NULL DEFAULT 'created',
    reason TEXT,
    phase TEXT NOT NULL DEFAULT 'entry',
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    final INTEGER NOT NULL DEFAULT 0,
    tolerated INTEGER NOT NULL DEFAULT 0,
    started REAL,
    -- The last attempt.
    attempt_started REAL,
    ended REAL,
    worker TEXT,
    cut INTEGER NOT NULL DEFAULT 0,
    -- Large values come last, so that reading the columns above never has to step over them.
    source TEXT, -- an item's value, a delegated task's definition, or a check's inputs
    error TEXT,
    checks TEXT,
    output TEXT,
    log TEXT,
    diff TEXT,
    UNIQUE (run_id, path)
);

CREATE TABLE earlier_attempts (
    task_id INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    number INTEGER NOT NULL,
    started REAL NOT NULL,
    ended REAL,
    worker TEXT,
    error TEXT,
    checks TEXT,
    output TEXT,
    log TEXT,
    diff TEXT,
    PRIMARY KEY (task_id, number)
);

CREATE TABLE memos (
    task_id INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    lifetime TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (task_id, lifetime, key)
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, since readers keep their place by it
    time REAL NOT NULL,
    type TEXT NOT NULL,
    run_id TEXT REFERENCES runs (id) ON DELETE CASCADE,
    task TEXT,
    principal TEXT NOT NULL REFERENCES principals,
    data TEXT NOT NULL,
    depth INTEGER NOT NULL
);
CREATE INDEX events_by_run ON events (run_id);
CREATE INDEX events_by_type ON events (type);

CREATE TABLE taken_events (
    task_id INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    event_id INTEGER NOT NULL,
    PRIMARY KEY (task_id, event_id)
) WITHOUT ROWID;

CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    task TEXT,
    kind TEXT NOT NULL,
    question TEXT NOT NULL,
    options TEXT NOT NULL,
    details TEXT NOT NULL,
    opened REAL NOT NULL,
    deadline REAL,
    resolved REAL,
    resolved_by TEXT REFERENCES principals,
    answer TEXT,
    note TEXT
);
CREATE INDEX inbox_by_task ON inbox (run_id, task);
CREATE INDEX inbox_open ON inbox (id) WHERE resolved IS NULL;

CREATE TABLE spend (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    task_id INTEGER NOT NULL,
    day TEXT NOT NULL,
    agent TEXT,
    model TEXT,
    status TEXT NOT NULL CHECK (status IN ('reserved', 'estimated', 'reported')),
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost INTEGER -- NULL for an unpriced model
);
CREATE INDEX spend_by_run ON spend (run_id);
CREATE INDEX spend_reserved ON spend (run_id) WHERE status = 'reserved';

-- Apart from `spend`, so that a daily budget is one look-up, and pruning a run gives no money back.
CREATE TABLE spend_by_day (day TEXT PRIMARY KEY, cost INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE budgets (
    scope TEXT PRIMARY KEY,
    declared TEXT, -- what the files said when `amount` was given
    amount TEXT,
    warned_at TEXT, -- the amounts for which the two events have been emitted
    exhausted_at TEXT
) WITHOUT ROWID;
