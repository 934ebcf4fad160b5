-- Every statement names the schema "tarry", which is replaced by the configured one.
--
-- A run is one row of runs. The worker in worker_id holds it, and each of its
-- writes must find the version that it expects. Nobody else edits a held run:
-- they append to commands. There are no foreign keys, which would cost a lookup
-- and a lock for each row written; pruning deletes a run's rows together.

-- The one clock. Tests replace it to make time jump.
CREATE FUNCTION tarry.now() RETURNS timestamptz
LANGUAGE sql STABLE AS 'SELECT statement_timestamp()';

-- While a run is held, its writes change no indexed column, so with room left
-- on the page they touch no index.
CREATE TABLE tarry.runs (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    worker_id     bigint NOT NULL DEFAULT 0, -- 0 is nobody
    root_id       bigint,
    parent_id     bigint,
    schedule_id   bigint,
    firing_seq    bigint,
    created_at    timestamptz NOT NULL DEFAULT tarry.now(),
    step_at       timestamptz NOT NULL DEFAULT tarry.now(),
    wake_at       timestamptz, -- when it may be claimed; NULL if only a command can wake it
    deadline      timestamptz, -- of the present phase
    expires_at    timestamptz, -- of the whole run
    ended_at      timestamptz,
    version       integer NOT NULL DEFAULT 0,
    task_seq      integer NOT NULL DEFAULT 0, -- the step's row of tasks or fanouts
    parent_seq    integer,
    child_index   integer,
    depth         smallint NOT NULL DEFAULT 0,
    crashes       smallint NOT NULL DEFAULT 0,
    on_trial      boolean NOT NULL DEFAULT false,
    begun         boolean NOT NULL DEFAULT false, -- a step may have had an effect
    held_back     boolean NOT NULL DEFAULT false, -- a child beyond its parent's limit
    workflow      text NOT NULL,
    state         text NOT NULL DEFAULT 'queued',
    step          text NOT NULL DEFAULT '', -- '' is the first
    phase         text NOT NULL DEFAULT '',
    account       text NOT NULL DEFAULT '',
    error         text NOT NULL DEFAULT '',
    key           text,
    labels        jsonb,
    -- json, not jsonb, which refuses \u0000.
    input         json NOT NULL,
    data          json, -- NULL while it equals the input
    memo          json,
    -- News, which is written late and without a new version.
    progress      real,
    paused        boolean NOT NULL DEFAULT false,
    note          text NOT NULL DEFAULT '',
    trouble       text NOT NULL DEFAULT '',
    moved_at      timestamptz,
    stalls_at     timestamptz,
    trouble_since timestamptz,
    CONSTRAINT runs_state CHECK (state IN ('queued', 'running', 'blocked', 'succeeded', 'failed', 'cancelled')),
    CONSTRAINT runs_ended_are_at_rest CHECK (ended_at IS NULL OR (worker_id = 0 AND wake_at IS NULL))
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX runs_claim ON tarry.runs (worker_id, workflow, wake_at, id) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_by_state ON tarry.runs (state, id) WHERE state <> 'succeeded';
CREATE INDEX runs_by_workflow ON tarry.runs (workflow, id);
CREATE UNIQUE INDEX runs_by_key ON tarry.runs (key, workflow) WHERE key IS NOT NULL;
CREATE INDEX runs_by_label ON tarry.runs USING gin (labels jsonb_path_ops) WHERE labels IS NOT NULL;
CREATE INDEX runs_children ON tarry.runs (parent_id, parent_seq, child_index) WHERE parent_id IS NOT NULL;
CREATE INDEX runs_held_back ON tarry.runs (parent_id, parent_seq, child_index) WHERE held_back AND ended_at IS NULL;
CREATE INDEX runs_by_schedule ON tarry.runs (schedule_id) WHERE schedule_id IS NOT NULL AND ended_at IS NULL;

-- Counts over time read only this. A run enters it with the write that lets it go.
CREATE INDEX runs_by_end ON tarry.runs (ended_at) INCLUDE (state) WHERE ended_at IS NOT NULL;

-- Spares a filter by age the walk through all runs, at almost no cost to a write.
CREATE INDEX runs_by_age ON tarry.runs USING brin (created_at) WITH (autosummarize = on);

-- A task is written before its create is sent. It is open while it has no outcome.
CREATE TABLE tarry.tasks (
    run_id      bigint NOT NULL,
    seq         integer NOT NULL,
    slot        integer NOT NULL, -- its row of slots, or 0
    created_at  timestamptz NOT NULL,
    send_by     timestamptz NOT NULL,
    deadline    timestamptz,
    accepted_at timestamptz,
    finished_at timestamptz,
    closed_at   timestamptz,
    orphan      boolean NOT NULL DEFAULT false, -- it may still run, and no run will stop it
    step        text NOT NULL,
    key         text NOT NULL,
    account     text NOT NULL,
    server      text NOT NULL,
    outcome     text NOT NULL,
    remote_id   bytea,
    PRIMARY KEY (run_id, seq)
) WITH (fillfactor = 80);

CREATE INDEX tasks_orphans ON tarry.tasks (run_id) WHERE orphan;

CREATE TABLE tarry.history (
    id       bigint GENERATED ALWAYS AS IDENTITY,
    run_id   bigint NOT NULL,
    at       timestamptz NOT NULL DEFAULT tarry.now(),
    began_at timestamptz, -- set when a step ends
    step     text NOT NULL,
    event    text NOT NULL,
    detail   text NOT NULL DEFAULT '',
    actor    text NOT NULL DEFAULT ''
);

CREATE INDEX history_by_run ON tarry.history (run_id);

-- A command is deleted by the write that applies it.
CREATE TABLE tarry.commands (
    id       bigint GENERATED ALWAYS AS IDENTITY,
    run_id   bigint NOT NULL,
    at       timestamptz NOT NULL DEFAULT tarry.now(),
    kind     text NOT NULL,
    step     text NOT NULL DEFAULT '', -- where the run was, as its sender saw it
    argument bytea NOT NULL DEFAULT '',
    force    boolean NOT NULL DEFAULT false,
    actor    text NOT NULL DEFAULT '',
    PRIMARY KEY (run_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE TABLE tarry.workers (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT tarry.now(),
    seen_at    timestamptz NOT NULL DEFAULT tarry.now(),
    lease      interval NOT NULL,
    ended_at   timestamptz,
    crashed    boolean NOT NULL DEFAULT false,
    held       integer NOT NULL DEFAULT 0,
    capacity   integer NOT NULL,
    workflows  text[] NOT NULL,
    steps      text[] NOT NULL, -- each is the workflow, a space, and the step
    only_roots int8multirange   -- NULL if it serves any run
) WITH (fillfactor = 20);

-- What the last worker to start said of each workflow.
CREATE TABLE tarry.workflows (
    name          text PRIMARY KEY,
    steps         text[] NOT NULL,
    first_account text NOT NULL DEFAULT '', -- that of runs which have not written their own yet
    seen_at       timestamptz NOT NULL DEFAULT tarry.now()
);

-- One row for each step that has started children.
CREATE TABLE tarry.fanouts (
    run_id        bigint NOT NULL,
    seq           integer NOT NULL,
    total         integer NOT NULL,
    at_once       integer NOT NULL,
    held_back     integer NOT NULL,
    ended         integer NOT NULL DEFAULT 0,
    failed        integer NOT NULL DEFAULT 0,
    stop_at_first boolean NOT NULL,
    current       boolean NOT NULL DEFAULT true, -- false once a retry has gone back before its step
    step          text NOT NULL,
    PRIMARY KEY (run_id, seq)
) WITH (fillfactor = 50);

CREATE TABLE tarry.accounts (
    name            text PRIMARY KEY,
    max_tasks       integer NOT NULL,
    max_in_flight   integer NOT NULL,
    rate_count      integer NOT NULL,
    rate_span       interval NOT NULL,
    throttled_since timestamptz,
    throttled_until timestamptz,
    paused_at       timestamptz,
    paused_by       text NOT NULL DEFAULT ''
);

-- Slots are granted while their account's row is locked.
CREATE TABLE tarry.slots (
    run_id     bigint NOT NULL,
    seq        integer NOT NULL,
    account    text NOT NULL,
    asked_at   timestamptz NOT NULL DEFAULT tarry.now(),
    granted_at timestamptz,
    PRIMARY KEY (run_id, seq)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX slots_waiting ON tarry.slots (account, run_id) WHERE granted_at IS NULL;
CREATE INDEX slots_granted ON tarry.slots (account) WHERE granted_at IS NOT NULL;

-- These two change with every few requests, and are soon rebuilt if lost.
CREATE UNLOGGED TABLE tarry.rates (
    account text PRIMARY KEY,
    next_at timestamptz NOT NULL
);

CREATE UNLOGGED TABLE tarry.permits (
    account    text NOT NULL,
    worker_id  bigint NOT NULL,
    held       integer NOT NULL,
    wanted     boolean NOT NULL,
    starved_at timestamptz,
    PRIMARY KEY (account, worker_id)
);

-- Records and chunks are written under a token, and count only once a row of
-- outputs names it. That row is part of the write that ends the step.
CREATE TABLE tarry.outputs (
    run_id       bigint NOT NULL,
    token        bigint NOT NULL,
    size         bigint NOT NULL, -- records or bytes
    version      integer NOT NULL,
    is_file      boolean NOT NULL,
    step         text NOT NULL,
    name         text NOT NULL, -- the records' kind or the file's name
    content_type text NOT NULL,
    tail         bytea, -- what follows a file's last chunk
    PRIMARY KEY (run_id, token)
);

CREATE TABLE tarry.records (
    run_id  bigint NOT NULL,
    token   bigint NOT NULL,
    n       bigint NOT NULL,
    class   text NOT NULL,
    subject text NOT NULL,
    data    json,
    raw     bytea,
    PRIMARY KEY (run_id, token, n)
);

CREATE INDEX records_by_subject ON tarry.records (subject, class);

CREATE TABLE tarry.chunks (
    run_id bigint NOT NULL,
    token  bigint NOT NULL,
    n      bigint NOT NULL,
    data   bytea NOT NULL,
    PRIMARY KEY (run_id, token, n)
);

ALTER TABLE tarry.chunks ALTER data SET STORAGE EXTERNAL;

CREATE VIEW tarry.findings AS
SELECT r.run_id,
       r.class AS severity,
       r.subject AS host,
       r.data ->> 'id' AS id,
       r.data ->> 'title' AS title,
       (r.data ->> 'port')::integer AS port,
       r.data ->> 'protocol' AS protocol,
       r.data ->> 'rule' AS rule,
       r.data ->> 'location' AS location,
       ARRAY(SELECT json_array_elements_text(r.data -> 'cves')) AS cves,
       (r.data ->> 'cvss')::numeric AS cvss,
       r.data ->> 'description' AS description,
       r.data ->> 'solution' AS solution,
       r.raw
FROM tarry.records r
JOIN tarry.outputs o USING (run_id, token)
WHERE o.name = 'finding' AND NOT o.is_file;

-- A hook is owed notices for as long as some worker has had it lately.
CREATE TABLE tarry.hooks (
    workflow text NOT NULL,
    name     text NOT NULL,
    children boolean NOT NULL,
    seen_at  timestamptz NOT NULL DEFAULT tarry.now(),
    PRIMARY KEY (workflow, name)
);

-- A notice is written with the end or block that it tells of, and deleted once delivered.
CREATE TABLE tarry.notices (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id    bigint NOT NULL,
    parent_id bigint,
    at        timestamptz NOT NULL DEFAULT tarry.now(),
    due_at    timestamptz NOT NULL DEFAULT tarry.now(),
    attempts  integer NOT NULL DEFAULT 0,
    hook      text NOT NULL,
    workflow  text NOT NULL,
    state     text NOT NULL,
    step      text NOT NULL,
    error     text NOT NULL,
    key       text NOT NULL,
    labels    jsonb,
    skipped   json
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX notices_due ON tarry.notices (hook, due_at);

-- Whoever fires or changes a schedule locks its row, and writes the run, the
-- history and the next due time in one transaction. So a firing happens once.
CREATE TABLE tarry.schedules (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at   timestamptz NOT NULL DEFAULT tarry.now(),
    since        timestamptz, -- when its timing was set
    due_at       timestamptz, -- the next firing time, before jitter
    wake_at      timestamptz, -- when a worker must look at it
    last_due_at  timestamptz, -- no firing time up to this one is used again
    run_ended_at timestamptz, -- kept up only while it waits
    paused_at    timestamptz,
    seq          bigint NOT NULL DEFAULT 0, -- its last row of firings
    fired        bigint NOT NULL DEFAULT 0,
    missed       bigint NOT NULL DEFAULT 0,
    skipped      bigint NOT NULL DEFAULT 0,
    in_a_row     bigint NOT NULL DEFAULT 0, -- firings skipped for overlap since the last run
    waits        boolean NOT NULL DEFAULT false, -- the end of a run wakes it
    name         text COLLATE "C" NOT NULL UNIQUE,
    workflow     text NOT NULL DEFAULT '',
    paused_by    text NOT NULL DEFAULT '',
    declared     text NOT NULL DEFAULT '', -- a digest of what a worker last declared
    queue        timestamptz[], -- firings that wait for a run to end
    rule         jsonb NOT NULL DEFAULT '{}',
    input        json NOT NULL DEFAULT '{}'
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX schedules_wake ON tarry.schedules (workflow, wake_at) WHERE wake_at IS NOT NULL;

-- A schedule's history. A row with a run gets a copy of its ending, which outlives the run.
CREATE TABLE tarry.firings (
    schedule_id bigint NOT NULL,
    seq         bigint NOT NULL,
    due_at      timestamptz NOT NULL,
    at          timestamptz NOT NULL,
    count       bigint NOT NULL,
    run_id      bigint,
    ended_at    timestamptz,
    outcome     text NOT NULL,
    reason      text NOT NULL,
    error       text NOT NULL DEFAULT '',
    PRIMARY KEY (schedule_id, seq)
) WITH (fillfactor = 80);

-- The write that ends a scheduled run leaves word here, and so never waits for
-- a schedule's lock. Workers take it from there.
CREATE TABLE tarry.endings (
    schedule_id bigint NOT NULL,
    seq         bigint NOT NULL,
    ended_at    timestamptz NOT NULL,
    state       text NOT NULL,
    error       text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX endings_by_schedule ON tarry.endings (schedule_id);
