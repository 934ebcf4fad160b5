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

ALTER TABLE tarry.runs ADD schedule_id bigint, ADD firing_seq bigint;

CREATE INDEX runs_by_schedule ON tarry.runs (schedule_id) WHERE schedule_id IS NOT NULL AND ended_at IS NULL;
