-- What outlives a run. Pruning a run leaves both tables alone.

-- One row each time that an agent has completed a task, or has used up its attempts at one.
CREATE TABLE track_records (
    id INTEGER PRIMARY KEY,
    agent TEXT NOT NULL,
    domains TEXT NOT NULL, -- as the agent's file had them then
    succeeded INTEGER NOT NULL,
    seconds REAL NOT NULL,
    tokens INTEGER NOT NULL,
    quality INTEGER NOT NULL -- 50 to 100
);
CREATE INDEX track_records_by_agent ON track_records (agent);

-- `tags` is a JSON array. `workflow` is the one that the lesson is for, or NULL when it is for all.
CREATE VIRTUAL TABLE lessons USING fts5 (
    text, tags, workflow UNINDEXED, run_id UNINDEXED, written UNINDEXED, tokenize = 'porter unicode61'
);
