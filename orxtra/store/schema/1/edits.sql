-- What a run needs in order to go on in another checkout. A path is bytes, since it need not be UTF-8, and starts at
-- the top of the repository. A kind is git's file mode, or NULL for no file.

CREATE TABLE edits (
    run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    checkout TEXT NOT NULL, -- tells the checkout they came from apart from any other, even at the same path
    head TEXT, -- NULL before the first commit
    taken REAL NOT NULL,
    final INTEGER NOT NULL, -- no work has been done since
    too_large INTEGER NOT NULL
);

CREATE TABLE edited_files (
    run_id TEXT NOT NULL REFERENCES edits ON DELETE CASCADE,
    path BLOB NOT NULL,
    left_out INTEGER NOT NULL, -- it holds a secret
    kind INTEGER,
    permissions INTEGER,
    content BLOB,
    PRIMARY KEY (run_id, path)
);

-- The work of an isolated task that has not been merged.
CREATE TABLE unmerged_files (
    task_id INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    path BLOB NOT NULL,
    old_kind INTEGER,
    new_kind INTEGER,
    old BLOB,
    new BLOB,
    PRIMARY KEY (task_id, path)
);

-- A merge that is being written out, from one git tree to another. There is one at a time in any folder.
CREATE TABLE merges (
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    target TEXT NOT NULL, -- the name of a worktree, or empty for the workspace
    task_id INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    old TEXT NOT NULL,
    new TEXT NOT NULL,
    PRIMARY KEY (run_id, target)
);
