-- One spelling for SQLite and PostgreSQL. Times are milliseconds since the Unix epoch.

CREATE TABLE credits (
    installation TEXT PRIMARY KEY,
    spent BIGINT NOT NULL
);

CREATE TABLE runs (
    installation TEXT NOT NULL,
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    idempotency_key TEXT,
    request TEXT NOT NULL,
    credits BIGINT NOT NULL,
    state TEXT NOT NULL,
    lease_until BIGINT NOT NULL,
    context TEXT NOT NULL,
    location TEXT,
    answer TEXT,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (installation, id),
    UNIQUE (installation, caller, idempotency_key)
);
CREATE INDEX runs_by_state ON runs (installation, state, updated_at);

CREATE TABLE run_events (
    installation TEXT NOT NULL,
    run TEXT NOT NULL,
    ordinal BIGINT NOT NULL,
    kind TEXT NOT NULL,
    happened_at BIGINT NOT NULL,
    PRIMARY KEY (installation, run, ordinal),
    FOREIGN KEY (installation, run) REFERENCES runs (installation, id) ON DELETE CASCADE
);

CREATE TABLE approvals (
    installation TEXT NOT NULL,
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    request TEXT NOT NULL,
    state TEXT NOT NULL,
    question TEXT NOT NULL,
    decided_by TEXT,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (installation, id)
);
CREATE INDEX approvals_by_request ON approvals (installation, caller, request);

-- An id starts with its time, so the key also serves export and expiry.
CREATE TABLE evidence (
    installation TEXT NOT NULL,
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (installation, id)
);
