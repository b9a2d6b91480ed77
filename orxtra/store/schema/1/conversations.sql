CREATE TABLE conversations (
    id INTEGER PRIMARY KEY,
    task_id INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    agent TEXT NOT NULL,
    role TEXT NOT NULL, -- "worker", "reviewer" or "overseer"
    system TEXT NOT NULL
);
CREATE INDEX conversations_by_task ON conversations (task_id);

-- Apart from `conversations`, since it is written at every step and a system prompt can be long.
CREATE TABLE conversation_progress (
    conversation_id INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    progress TEXT NOT NULL
);

-- Only ever added to. The results that follow a reply answer its calls, in order.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('prompt', 'reply', 'result')),
    body TEXT NOT NULL
);
CREATE INDEX messages_by_conversation ON messages (conversation_id);

CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    task TEXT NOT NULL,
    agent TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX notes_by_run ON notes (run_id);
