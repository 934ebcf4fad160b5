SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA tarry;
CREATE FUNCTION tarry.now() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$SELECT statement_timestamp()$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE tarry.accounts (
    name text NOT NULL,
    max_tasks integer NOT NULL,
    max_in_flight integer NOT NULL,
    rate_count integer NOT NULL,
    rate_span interval NOT NULL,
    throttled_since timestamp with time zone,
    throttled_until timestamp with time zone,
    paused_at timestamp with time zone,
    paused_by text DEFAULT ''::text NOT NULL
);
CREATE TABLE tarry.chunks (
    run_id bigint NOT NULL,
    token bigint NOT NULL,
    n bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY tarry.chunks ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE tarry.commands (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    kind text NOT NULL,
    step text DEFAULT ''::text NOT NULL,
    argument bytea DEFAULT '\x'::bytea NOT NULL,
    force boolean DEFAULT false NOT NULL,
    actor text DEFAULT ''::text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
ALTER TABLE tarry.commands ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tarry.commands_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tarry.endings (
    schedule_id bigint NOT NULL,
    seq bigint NOT NULL,
    ended_at timestamp with time zone NOT NULL,
    state text NOT NULL,
    error text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
CREATE TABLE tarry.fanouts (
    run_id bigint NOT NULL,
    seq integer NOT NULL,
    total integer NOT NULL,
    at_once integer NOT NULL,
    held_back integer NOT NULL,
    ended integer DEFAULT 0 NOT NULL,
    failed integer DEFAULT 0 NOT NULL,
    stop_at_first boolean NOT NULL,
    current boolean DEFAULT true NOT NULL,
    step text NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE tarry.outputs (
    run_id bigint NOT NULL,
    token bigint NOT NULL,
    size bigint NOT NULL,
    version integer NOT NULL,
    is_file boolean NOT NULL,
    step text NOT NULL,
    name text NOT NULL,
    content_type text NOT NULL,
    tail bytea
);
CREATE TABLE tarry.records (
    run_id bigint NOT NULL,
    token bigint NOT NULL,
    n bigint NOT NULL,
    class text NOT NULL,
    subject text NOT NULL,
    data json,
    raw bytea
);
CREATE VIEW tarry.findings AS
 SELECT r.run_id,
    r.class AS severity,
    r.subject AS host,
    (r.data ->> 'id'::text) AS id,
    (r.data ->> 'title'::text) AS title,
    ((r.data ->> 'port'::text))::integer AS port,
    (r.data ->> 'protocol'::text) AS protocol,
    (r.data ->> 'rule'::text) AS rule,
    (r.data ->> 'location'::text) AS location,
    ARRAY( SELECT json_array_elements_text((r.data -> 'cves'::text)) AS json_array_elements_text) AS cves,
    ((r.data ->> 'cvss'::text))::numeric AS cvss,
    (r.data ->> 'description'::text) AS description,
    (r.data ->> 'solution'::text) AS solution,
    r.raw
   FROM (tarry.records r
     JOIN tarry.outputs o USING (run_id, token))
  WHERE ((o.name = 'finding'::text) AND (NOT o.is_file));
CREATE TABLE tarry.firings (
    schedule_id bigint NOT NULL,
    seq bigint NOT NULL,
    due_at timestamp with time zone NOT NULL,
    at timestamp with time zone NOT NULL,
    count bigint NOT NULL,
    run_id bigint,
    ended_at timestamp with time zone,
    outcome text NOT NULL,
    reason text NOT NULL,
    error text DEFAULT ''::text NOT NULL
)
WITH (fillfactor='80');
CREATE TABLE tarry.history (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    began_at timestamp with time zone,
    step text NOT NULL,
    event text NOT NULL,
    detail text DEFAULT ''::text NOT NULL,
    actor text DEFAULT ''::text NOT NULL
);
ALTER TABLE tarry.history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tarry.history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tarry.hooks (
    workflow text NOT NULL,
    name text NOT NULL,
    children boolean NOT NULL,
    seen_at timestamp with time zone DEFAULT tarry.now() NOT NULL
);
CREATE TABLE tarry.migrations (
    tarry_version integer NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE tarry.notices (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    parent_id bigint,
    at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    due_at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    hook text NOT NULL,
    workflow text NOT NULL,
    state text NOT NULL,
    step text NOT NULL,
    error text NOT NULL,
    key text NOT NULL,
    labels jsonb,
    skipped json
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
ALTER TABLE tarry.notices ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tarry.notices_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE UNLOGGED TABLE tarry.permits (
    account text NOT NULL,
    worker_id bigint NOT NULL,
    held integer NOT NULL,
    wanted boolean NOT NULL,
    starved_at timestamp with time zone
);
CREATE UNLOGGED TABLE tarry.rates (
    account text NOT NULL,
    next_at timestamp with time zone NOT NULL
);
CREATE TABLE tarry.runs (
    id bigint NOT NULL,
    worker_id bigint DEFAULT 0 NOT NULL,
    root_id bigint,
    parent_id bigint,
    schedule_id bigint,
    firing_seq bigint,
    created_at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    step_at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    wake_at timestamp with time zone,
    deadline timestamp with time zone,
    expires_at timestamp with time zone,
    ended_at timestamp with time zone,
    version integer DEFAULT 0 NOT NULL,
    task_seq integer DEFAULT 0 NOT NULL,
    parent_seq integer,
    child_index integer,
    depth smallint DEFAULT 0 NOT NULL,
    crashes smallint DEFAULT 0 NOT NULL,
    on_trial boolean DEFAULT false NOT NULL,
    begun boolean DEFAULT false NOT NULL,
    held_back boolean DEFAULT false NOT NULL,
    workflow text NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL,
    step text DEFAULT ''::text NOT NULL,
    phase text DEFAULT ''::text NOT NULL,
    account text DEFAULT ''::text NOT NULL,
    error text DEFAULT ''::text NOT NULL,
    key text,
    labels jsonb,
    input json NOT NULL,
    data json,
    memo json,
    progress real,
    paused boolean DEFAULT false NOT NULL,
    note text DEFAULT ''::text NOT NULL,
    trouble text DEFAULT ''::text NOT NULL,
    moved_at timestamp with time zone,
    stalls_at timestamp with time zone,
    trouble_since timestamp with time zone,
    CONSTRAINT runs_ended_are_at_rest CHECK (((ended_at IS NULL) OR ((worker_id = 0) AND (wake_at IS NULL)))),
    CONSTRAINT runs_state CHECK ((state = ANY (ARRAY['queued'::text, 'running'::text, 'blocked'::text, 'succeeded'::text, 'failed'::text, 'cancelled'::text])))
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0.02');
ALTER TABLE tarry.runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tarry.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tarry.schedules (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    since timestamp with time zone,
    due_at timestamp with time zone,
    wake_at timestamp with time zone,
    last_due_at timestamp with time zone,
    run_ended_at timestamp with time zone,
    paused_at timestamp with time zone,
    seq bigint DEFAULT 0 NOT NULL,
    fired bigint DEFAULT 0 NOT NULL,
    missed bigint DEFAULT 0 NOT NULL,
    skipped bigint DEFAULT 0 NOT NULL,
    in_a_row bigint DEFAULT 0 NOT NULL,
    waits boolean DEFAULT false NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    workflow text DEFAULT ''::text NOT NULL,
    paused_by text DEFAULT ''::text NOT NULL,
    declared text DEFAULT ''::text NOT NULL,
    queue timestamp with time zone[],
    rule jsonb DEFAULT '{}'::jsonb NOT NULL,
    input json DEFAULT '{}'::json NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE tarry.schedules ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tarry.schedules_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tarry.slots (
    run_id bigint NOT NULL,
    seq integer NOT NULL,
    account text NOT NULL,
    asked_at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    granted_at timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
CREATE TABLE tarry.tasks (
    run_id bigint NOT NULL,
    seq integer NOT NULL,
    slot integer NOT NULL,
    created_at timestamp with time zone NOT NULL,
    send_by timestamp with time zone NOT NULL,
    deadline timestamp with time zone,
    accepted_at timestamp with time zone,
    finished_at timestamp with time zone,
    closed_at timestamp with time zone,
    orphan boolean DEFAULT false NOT NULL,
    step text NOT NULL,
    key text NOT NULL,
    account text NOT NULL,
    server text NOT NULL,
    outcome text NOT NULL,
    remote_id bytea
)
WITH (fillfactor='80');
CREATE TABLE tarry.workers (
    id bigint NOT NULL,
    name text NOT NULL,
    started_at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    seen_at timestamp with time zone DEFAULT tarry.now() NOT NULL,
    lease interval NOT NULL,
    ended_at timestamp with time zone,
    crashed boolean DEFAULT false NOT NULL,
    held integer DEFAULT 0 NOT NULL,
    capacity integer NOT NULL,
    workflows text[] NOT NULL,
    steps text[] NOT NULL,
    only_roots int8multirange
)
WITH (fillfactor='20');
ALTER TABLE tarry.workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tarry.workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tarry.workflows (
    name text NOT NULL,
    steps text[] NOT NULL,
    first_account text DEFAULT ''::text NOT NULL,
    seen_at timestamp with time zone DEFAULT tarry.now() NOT NULL
);
INSERT INTO tarry.accounts (name, max_tasks, max_in_flight, rate_count, rate_span, throttled_since, throttled_until, paused_at, paused_by) VALUES
	('acme', 6, 0, 0, '00:00:00', NULL, NULL, NULL, ''),
	('fake', 0, 0, 0, '00:00:00', NULL, NULL, NULL, '');
INSERT INTO tarry.commands (id, run_id, at, kind, step, argument, force, actor) OVERRIDING SYSTEM VALUE VALUES
	(14, 3, '2027-01-04 12:39:33.251023+00', 'retry', 'call', '\x', false, 'operator');
INSERT INTO tarry.fanouts (run_id, seq, total, at_once, held_back, ended, failed, stop_at_first, current, step) VALUES
	(2, 3, 0, 0, 0, 0, 0, true, true, 'each'),
	(4, 3, 2, 1, 1, 0, 0, true, true, 'each'),
	(7, 3, 0, 0, 0, 0, 0, true, true, 'each');
INSERT INTO tarry.firings (schedule_id, seq, due_at, at, count, run_id, ended_at, outcome, reason, error) VALUES
	(1, 1, '2027-01-04 12:39:29.228576+00', '2027-01-04 12:39:29.231223+00', 1, 2, '2027-01-04 12:39:29.289858+00', 'succeeded', 'run now by operator', '');
INSERT INTO tarry.history (id, run_id, at, began_at, step, event, detail, actor) OVERRIDING SYSTEM VALUE VALUES
	(1, 1, '2027-01-04 12:39:29.241468+00', '2027-01-04 12:39:29.196325+00', 'scan', 'done', '', ''),
	(2, 2, '2027-01-04 12:39:29.242492+00', '2027-01-04 12:39:29.231223+00', 'call', 'done', '', ''),
	(3, 1, '2027-01-04 12:39:29.244337+00', '2027-01-04 12:39:29.241468+00', 'result', 'done', '', ''),
	(4, 2, '2027-01-04 12:39:29.245914+00', '2027-01-04 12:39:29.242492+00', 'nap', 'done', '', ''),
	(5, 1, '2027-01-04 12:39:29.255802+00', '2027-01-04 12:39:29.244337+00', 'report', 'done', '', ''),
	(6, 2, '2027-01-04 12:39:29.28451+00', '2027-01-04 12:39:29.245914+00', 'scan/run', 'done', '', ''),
	(7, 2, '2027-01-04 12:39:29.288353+00', '2027-01-04 12:39:29.28451+00', 'each', 'done', '', ''),
	(8, 2, '2027-01-04 12:39:29.289297+00', '2027-01-04 12:39:29.288353+00', 'tidy', 'done', '', ''),
	(9, 3, '2027-01-04 12:39:29.30412+00', '2027-01-04 12:39:29.298998+00', 'call', 'failed', 'connection reset', ''),
	(10, 3, '2027-01-04 12:39:29.305544+00', '2027-01-04 12:39:29.30412+00', 'tidy', 'done', '', ''),
	(11, 4, '2027-01-04 12:39:29.312235+00', '2027-01-04 12:39:29.307478+00', 'call', 'done', '', ''),
	(12, 4, '2027-01-04 12:39:29.314733+00', '2027-01-04 12:39:29.312235+00', 'nap', 'done', '', ''),
	(13, 4, '2027-01-04 12:39:29.330991+00', '2027-01-04 12:39:29.314733+00', 'scan/run', 'done', '', ''),
	(14, 7, '2027-01-04 12:39:29.351986+00', '2027-01-04 12:39:29.349877+00', 'call', 'done', '', ''),
	(15, 7, '2027-01-04 12:39:29.353828+00', '2027-01-04 12:39:29.351986+00', 'nap', 'done', '', ''),
	(16, 7, '2027-01-04 12:39:29.371665+00', '2027-01-04 12:39:29.353828+00', 'scan/run', 'done', '', ''),
	(17, 7, '2027-01-04 12:39:29.374572+00', '2027-01-04 12:39:29.371665+00', 'each', 'done', '', ''),
	(18, 7, '2027-01-04 12:39:29.380887+00', '2027-01-04 12:39:29.374572+00', 'tidy', 'done', '', ''),
	(19, 8, '2027-01-04 12:39:29.402816+00', '2027-01-04 12:39:29.389021+00', 'call', 'failed', 'connection reset', ''),
	(20, 8, '2027-01-04 12:39:29.406929+00', '2027-01-04 12:39:29.402816+00', 'tidy', 'done', '', ''),
	(21, 9, '2027-01-04 12:39:29.421049+00', '2027-01-04 12:39:29.41886+00', 'call', 'done', '', ''),
	(22, 9, '2027-01-04 12:39:29.423929+00', '2027-01-04 12:39:29.421049+00', 'nap', 'done', '', ''),
	(23, 9, '2027-01-04 12:39:29.474875+00', NULL, 'scan/run', 'cancel', '', 'operator'),
	(24, 9, '2027-01-04 12:39:29.487383+00', '2027-01-04 12:39:29.423929+00', 'scan/run', 'cancelled', 'cancelled by operator', ''),
	(25, 9, '2027-01-04 12:39:29.489562+00', '2027-01-04 12:39:29.487383+00', 'tidy', 'done', '', ''),
	(26, 10, '2027-01-04 12:39:29.509916+00', '2027-01-04 12:39:29.507232+00', 'call', 'done', '', ''),
	(27, 10, '2027-01-04 12:39:29.512082+00', '2027-01-04 12:39:29.509916+00', 'nap', 'done', '', ''),
	(28, 10, '2027-01-04 12:39:29.53935+00', NULL, 'scan/run', 'cancel', '', 'operator'),
	(29, 10, '2027-01-04 12:39:29.555192+00', NULL, 'scan/run', 'orphaned', 'connection reset', ''),
	(30, 10, '2027-01-04 12:39:29.555192+00', '2027-01-04 12:39:29.512082+00', 'scan/run', 'cancelled', 'cancelled by operator', ''),
	(31, 10, '2027-01-04 12:39:29.559116+00', '2027-01-04 12:39:29.555192+00', 'tidy', 'done', '', ''),
	(32, 11, '2027-01-04 12:39:29.575501+00', '2027-01-04 12:39:29.564281+00', 'call', 'done', '', ''),
	(33, 11, '2027-01-04 12:39:29.585064+00', '2027-01-04 12:39:29.575501+00', 'nap', 'done', '', ''),
	(34, 11, '2027-01-04 12:39:29.77852+00', NULL, 'scan/run', 'blocked', 'it is not known whether the task with key tarry-57ejsynwun57ctpk7lix6t5dxp was created: connection reset', ''),
	(35, 13, '2027-01-04 12:39:30.826839+00', '2027-01-04 12:39:30.814025+00', 'call', 'done', '', ''),
	(36, 14, '2027-01-04 12:39:30.851021+00', '2027-01-04 12:39:30.844259+00', 'call', 'done', '', ''),
	(37, 14, '2027-01-04 12:39:30.853649+00', '2027-01-04 12:39:30.851021+00', 'nap', 'done', '', ''),
	(38, 15, '2027-01-04 12:39:30.884344+00', '2027-01-04 12:39:30.882306+00', 'call', 'done', '', ''),
	(39, 15, '2027-01-04 12:39:30.885692+00', '2027-01-04 12:39:30.884344+00', 'nap', 'done', '', ''),
	(40, 16, '2027-01-04 12:39:30.911101+00', '2027-01-04 12:39:30.908652+00', 'call', 'done', '', ''),
	(41, 16, '2027-01-04 12:39:30.912817+00', '2027-01-04 12:39:30.911101+00', 'nap', 'done', '', ''),
	(42, 17, '2027-01-04 12:39:32.024474+00', '2027-01-04 12:39:32.021349+00', 'call', 'done', '', ''),
	(43, 17, '2027-01-04 12:39:32.02622+00', '2027-01-04 12:39:32.024474+00', 'nap', 'done', '', ''),
	(44, 17, '2027-01-04 12:39:32.060485+00', NULL, 'scan/run', 'cancel', '', 'operator'),
	(45, 19, '2027-01-04 12:39:32.096239+00', '2027-01-04 12:39:32.090287+00', 'call', 'failed', 'connection reset', ''),
	(46, 20, '2027-01-04 12:39:33.221176+00', '2027-01-04 12:39:33.218368+00', 'call', 'done', '', ''),
	(47, 20, '2027-01-04 12:39:33.222841+00', '2027-01-04 12:39:33.221176+00', 'nap', 'done', '', ''),
	(48, 3, '2027-01-04 12:39:33.249773+00', NULL, 'call', 'retry', '', 'operator');
INSERT INTO tarry.hooks (workflow, name, children, seen_at) VALUES
	('scan:fake', 'pager', false, '2027-01-04 12:39:29.208199+00'),
	('stored', 'pager', false, '2027-01-04 12:39:29.208199+00'),
	('stored-child', 'pager', false, '2027-01-04 12:39:29.208199+00');
INSERT INTO tarry.migrations (tarry_version, at) VALUES
	(1, '2027-01-04 12:39:29.164805+00');
INSERT INTO tarry.notices (id, run_id, parent_id, at, due_at, attempts, hook, workflow, state, step, error, key, labels, skipped) OVERRIDING SYSTEM VALUE VALUES
	(7, 10, NULL, '2027-01-04 12:39:29.560451+00', '2027-01-04 12:39:35.364252+00', 4, 'pager', 'stored', 'cancelled', 'scan/run', 'cancelled by operator', 'orphaned', NULL, NULL),
	(3, 3, NULL, '2027-01-04 12:39:29.30689+00', '2027-01-04 12:39:35.624934+00', 4, 'pager', 'stored', 'failed', 'call', 'connection reset', 'reopened', NULL, NULL),
	(1, 1, NULL, '2027-01-04 12:39:29.259737+00', '2027-01-04 12:39:35.016022+00', 4, 'pager', 'scan:fake', 'succeeded', 'report', '', 'scan', '{"team": "red"}', NULL),
	(6, 9, NULL, '2027-01-04 12:39:29.493907+00', '2027-01-04 12:39:35.206169+00', 4, 'pager', 'stored', 'cancelled', 'scan/run', 'cancelled by operator', 'cancelled', NULL, NULL),
	(4, 7, NULL, '2027-01-04 12:39:29.385443+00', '2027-01-04 12:39:35.499345+00', 4, 'pager', 'stored', 'succeeded', 'each', '', 'succeeded', NULL, NULL),
	(5, 8, NULL, '2027-01-04 12:39:29.410733+00', '2027-01-04 12:39:35.459151+00', 4, 'pager', 'stored', 'failed', 'call', 'connection reset', 'failed', NULL, NULL),
	(2, 2, NULL, '2027-01-04 12:39:29.290888+00', '2027-01-04 12:39:35.376031+00', 4, 'pager', 'stored', 'succeeded', 'each', '', '', '{"due": "2027-01-04T12:39:29.228Z", "schedule": "nightly"}', NULL),
	(8, 11, NULL, '2027-01-04 12:39:29.780277+00', '2027-01-04 12:39:35.97845+00', 4, 'pager', 'stored', 'blocked', 'scan/run', 'it is not known whether the task with key tarry-57ejsynwun57ctpk7lix6t5dxp was created: connection reset', 'blocked', NULL, NULL);
INSERT INTO tarry.outputs (run_id, token, size, version, is_file, step, name, content_type, tail) VALUES
	(1, 1345953233794509057, 1, 3, false, 'result', 'finding', '', NULL),
	(1, 4800833414072115689, 8, 5, true, 'report', 'report', 'application/octet-stream', '\x7265706f727400ff');
INSERT INTO tarry.records (run_id, token, n, class, subject, data, raw) VALUES
	(1, 1345953233794509057, 0, 'high', 'example.com', '{"id":"75cee8777b36cb4434145dfb3ae8e551","title":"Old TLS","cves":[]}', '\x7b227469746c65223a224f6c6420544c53222c227365766572697479223a2268696768227d');
INSERT INTO tarry.runs (id, worker_id, root_id, parent_id, schedule_id, firing_seq, created_at, step_at, wake_at, deadline, expires_at, ended_at, version, task_seq, parent_seq, child_index, depth, crashes, on_trial, begun, held_back, workflow, state, step, phase, account, error, key, labels, input, data, memo, progress, paused, note, trouble, moved_at, stalls_at, trouble_since) OVERRIDING SYSTEM VALUE VALUES
	(3, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.298998+00', '2027-01-04 12:39:29.30412+00', '2027-01-04 12:39:33.250724+00', NULL, NULL, NULL, 4, 0, NULL, NULL, 0, 0, false, true, false, 'stored', 'queued', 'call', 'reopened', '', 'connection reset', 'reopened', NULL, '{"Name":"reopened","Log":null,"N":0}', NULL, '{"was": "failed"}', NULL, false, '', '', NULL, NULL, NULL),
	(4, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.307478+00', '2027-01-04 12:39:29.330991+00', NULL, NULL, NULL, NULL, 9, 3, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'each', 'children', '', '', 'children', NULL, '{"Name":"children","Log":null,"N":0}', NULL, '{"seq":3}', NULL, false, '', '', NULL, NULL, NULL),
	(1, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.196325+00', '2027-01-04 12:39:29.244337+00', NULL, NULL, NULL, '2027-01-04 12:39:29.256382+00', 6, 2, NULL, NULL, 0, 0, false, true, false, 'scan:fake', 'succeeded', 'report', '', 'fake', '', 'scan', '{"team": "red"}', '{"target":"example.com"}', '{"target":"example.com","ids":{"scan_id":"1"}}', '{"seq":2}', NULL, false, 'done', '', '2027-01-04 12:39:29.255706+00', NULL, NULL),
	(6, 0, 4, 4, NULL, NULL, '2027-01-04 12:39:29.335515+00', '2027-01-04 12:39:29.335515+00', NULL, NULL, NULL, NULL, 0, 0, 3, 1, 1, 0, false, false, true, 'stored-child', 'queued', '', '', '', '', NULL, NULL, '{"Name":"child","Log":null,"N":0}', NULL, NULL, NULL, false, '', '', NULL, NULL, NULL),
	(2, 0, NULL, NULL, 1, 1, '2027-01-04 12:39:29.231223+00', '2027-01-04 12:39:29.288353+00', NULL, NULL, NULL, '2027-01-04 12:39:29.289858+00', 11, 3, NULL, NULL, 0, 0, false, true, false, 'stored', 'succeeded', 'each', '', '', '', NULL, '{"due": "2027-01-04T12:39:29.228Z", "schedule": "nightly"}', '{}', NULL, '{"seq":3}', NULL, false, '', '', NULL, NULL, NULL),
	(7, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.349877+00', '2027-01-04 12:39:29.374572+00', NULL, NULL, NULL, '2027-01-04 12:39:29.384688+00', 11, 3, NULL, NULL, 0, 0, false, true, false, 'stored', 'succeeded', 'each', '', '', '', 'succeeded', NULL, '{"Name":"succeeded","Log":null,"N":0}', NULL, '{"seq":3}', NULL, false, '', '', NULL, NULL, NULL),
	(8, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.389021+00', '2027-01-04 12:39:29.402816+00', NULL, NULL, NULL, '2027-01-04 12:39:29.407824+00', 3, 0, NULL, NULL, 0, 0, false, true, false, 'stored', 'failed', 'call', '', '', 'connection reset', 'failed', NULL, '{"Name":"failed","Log":null,"N":0}', NULL, '{}', NULL, false, '', '', NULL, NULL, NULL),
	(5, 1, 4, 4, NULL, NULL, '2027-01-04 12:39:29.335515+00', '2027-01-04 12:39:29.335515+00', '2027-01-04 12:39:29.335515+00', '2126-12-11 12:39:29.340628+00', NULL, NULL, 2, 1, 3, 0, 1, 0, false, true, false, 'stored-child', 'running', 'scan', 'polling', '', '', NULL, NULL, '{"Name":"child","Log":null,"N":0}', NULL, '{"seq":1}', 40, false, '', '', '2027-01-04 12:39:29.343123+00', '2027-01-04 13:39:29.343123+00', NULL),
	(11, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.564281+00', '2027-01-04 12:39:29.585064+00', NULL, '2126-12-11 12:39:29.609607+00', NULL, NULL, 8, 2, NULL, NULL, 0, 0, false, true, false, 'stored', 'blocked', 'scan/run', 'creating', 'acme', 'it is not known whether the task with key tarry-57ejsynwun57ctpk7lix6t5dxp was created: connection reset', 'blocked', NULL, '{"Name":"blocked","Log":null,"N":0}', NULL, '{"seq":2,"slot":1,"group_deadline":4952666369609607,"cause":"create-unknown"}', NULL, false, '', 'connection reset', NULL, NULL, '2027-01-04 12:39:29.610775+00'),
	(12, 1, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.789404+00', '2027-01-04 12:39:29.789404+00', '2027-01-04 12:39:29.789404+00', '2126-12-11 12:39:29.793692+00', NULL, NULL, 1, 0, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'call', 'calling', '', '', 'calling', NULL, '{"Name":"calling","Log":null,"N":0}', NULL, '{}', NULL, false, '', 'connection reset', NULL, NULL, '2027-01-04 12:39:29.793747+00'),
	(9, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.41886+00', '2027-01-04 12:39:29.487383+00', NULL, NULL, NULL, '2027-01-04 12:39:29.490955+00', 10, 2, NULL, NULL, 0, 0, false, true, false, 'stored', 'cancelled', 'scan/run', '', '', 'cancelled by operator', 'cancelled', NULL, '{"Name":"cancelled","Log":null,"N":0}', NULL, '{"seq":2}', NULL, false, '', '', NULL, NULL, NULL),
	(13, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:30.814025+00', '2027-01-04 12:39:30.826839+00', '2126-12-11 12:39:30.829759+00', '2126-12-11 12:39:30.829759+00', NULL, NULL, 3, 0, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'nap', 'sleeping', '', '', 'sleeping', NULL, '{"Name":"sleeping","Log":null,"N":0}', NULL, '{"then":{"kind":"done"}}', NULL, false, '', '', NULL, NULL, NULL),
	(10, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:29.507232+00', '2027-01-04 12:39:29.555192+00', NULL, NULL, NULL, '2027-01-04 12:39:29.559762+00', 10, 2, NULL, NULL, 0, 0, false, true, false, 'stored', 'cancelled', 'scan/run', '', '', 'cancelled by operator', 'orphaned', NULL, '{"Name":"orphaned","Log":null,"N":0}', NULL, '{"seq":2}', NULL, false, '', '', NULL, NULL, NULL),
	(17, 1, NULL, NULL, NULL, NULL, '2027-01-04 12:39:32.021349+00', '2027-01-04 12:39:32.02622+00', '2027-01-04 12:39:32.038098+00', '2126-12-11 12:39:32.07083+00', NULL, NULL, 8, 2, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'scan/run', 'stopping', 'acme', '', 'stopping', NULL, '{"Name":"stopping","Log":null,"N":0}', NULL, '{"seq":2,"slot":1,"group_deadline":4952666372046651,"then":{"kind":"cancel","reason":"cancelled by operator"}}', 40, false, '', 'connection reset', '2027-01-04 12:39:32.048998+00', NULL, '2027-01-04 12:39:32.074702+00'),
	(19, 1, NULL, NULL, NULL, NULL, '2027-01-04 12:39:32.090287+00', '2027-01-04 12:39:32.096239+00', '2027-01-04 12:39:32.090287+00', '2126-12-11 12:39:32.097744+00', NULL, NULL, 2, 0, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'tidy', 'calling', '', 'connection reset', 'cleaning', NULL, '{"Name":"cleaning","Log":null,"N":0}', NULL, '{"ending":{"state":"failed","step":"call"}}', NULL, false, '', 'connection reset', NULL, NULL, '2027-01-04 12:39:32.097845+00'),
	(14, 1, NULL, NULL, NULL, NULL, '2027-01-04 12:39:30.844259+00', '2027-01-04 12:39:30.853649+00', '2027-01-04 12:39:30.866184+00', '2126-12-11 12:39:30.872949+00', NULL, NULL, 7, 2, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'scan/run', 'creating', 'acme', '', 'creating', NULL, '{"Name":"creating","Log":null,"N":0}', NULL, '{"seq":2,"slot":1,"group_deadline":4952666370872949}', NULL, false, '', 'connection reset', NULL, NULL, '2027-01-04 12:39:30.874483+00'),
	(15, 1, NULL, NULL, NULL, NULL, '2027-01-04 12:39:30.882306+00', '2027-01-04 12:39:30.885692+00', '2027-01-04 12:39:30.89479+00', '2126-12-11 12:39:30.901931+00', NULL, NULL, 7, 2, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'scan/run', 'polling', 'acme', '', 'polling', NULL, '{"Name":"polling","Log":null,"N":0}', NULL, '{"seq":2,"slot":1,"group_deadline":4952666370901931}', 40, false, '', '', '2027-01-04 12:39:30.90474+00', '2027-01-04 13:39:30.90474+00', NULL),
	(16, 1, NULL, NULL, NULL, NULL, '2027-01-04 12:39:30.908652+00', '2027-01-04 12:39:30.912817+00', '2027-01-04 12:39:30.921453+00', '2126-12-11 12:39:30.932246+00', NULL, NULL, 7, 2, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'scan/run', 'collecting', 'acme', '', 'collecting', NULL, '{"Name":"collecting","Log":null,"N":0}', NULL, '{"seq":2,"slot":1,"group_deadline":4952666370929750}', 40, false, '', 'connection reset', '2027-01-04 12:39:30.932242+00', NULL, '2027-01-04 12:39:30.932318+00'),
	(20, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:33.218368+00', '2027-01-04 12:39:33.222841+00', NULL, NULL, NULL, NULL, 4, 0, NULL, NULL, 0, 0, false, true, false, 'stored', 'running', 'scan/run', 'slot', 'acme', '', 'slot', NULL, '{"Name":"slot","Log":null,"N":0}', NULL, '{"seq":1,"slot":1}', NULL, false, '', '', NULL, NULL, NULL),
	(21, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:33.233355+00', '2141-02-02 04:39:33.233355+00', '2141-02-02 04:39:33.233355+00', '2141-02-02 04:39:33.233355+00', NULL, NULL, 0, 0, NULL, NULL, 0, 0, false, false, false, 'stored', 'queued', '', 'sleeping', '', '', 'delayed', NULL, '{"Name":"delayed","Log":null,"N":0}', NULL, NULL, NULL, false, '', '', NULL, NULL, NULL),
	(23, 0, NULL, NULL, NULL, NULL, '2027-01-04 12:39:33.255413+00', '2027-01-04 12:39:33.255413+00', '2027-01-04 12:39:33.255413+00', NULL, NULL, NULL, 0, 0, NULL, NULL, 0, 0, false, false, false, 'stored', 'queued', '', '', '', '', 'queued', NULL, '{"Name":"queued","Log":null,"N":0}', NULL, NULL, NULL, false, '', '', NULL, NULL, NULL);
INSERT INTO tarry.schedules (id, created_at, since, due_at, wake_at, last_due_at, run_ended_at, paused_at, seq, fired, missed, skipped, in_a_row, waits, name, workflow, paused_by, declared, queue, rule, input) OVERRIDING SYSTEM VALUE VALUES
	(1, '2027-01-04 12:39:29.21281+00', '2027-01-04 12:39:29.214+00', '2027-01-05 01:30:00+00', NULL, NULL, NULL, '2027-01-04 12:39:29.234542+00', 1, 0, 0, 0, 0, false, 'nightly', 'stored', 'operator', '', NULL, '{"cron": "30 2 * * *", "keep": 1000, "zone": "Europe/Paris", "grace": 10000000000, "missed": "once", "dialect": "unix", "overlap": "skip"}', '{}');
INSERT INTO tarry.slots (run_id, seq, account, asked_at, granted_at) VALUES
	(10, 1, 'acme', '2027-01-04 12:39:29.516865+00', '2027-01-04 12:39:29.517298+00'),
	(11, 1, 'acme', '2027-01-04 12:39:29.594384+00', '2027-01-04 12:39:29.594861+00'),
	(14, 1, 'acme', '2027-01-04 12:39:30.859486+00', '2027-01-04 12:39:30.859889+00'),
	(15, 1, 'acme', '2027-01-04 12:39:30.890882+00', '2027-01-04 12:39:30.891363+00'),
	(16, 1, 'acme', '2027-01-04 12:39:30.917513+00', '2027-01-04 12:39:30.918234+00'),
	(17, 1, 'acme', '2027-01-04 12:39:32.031631+00', '2027-01-04 12:39:32.032249+00'),
	(20, 1, 'acme', '2027-01-04 12:39:33.227902+00', NULL);
INSERT INTO tarry.tasks (run_id, seq, slot, created_at, send_by, deadline, accepted_at, finished_at, closed_at, orphan, step, key, account, server, outcome, remote_id) VALUES
	(1, 1, 0, '2027-01-04 12:39:29.221904+00', '2027-01-04 12:40:02.221904+00', '2027-01-05 12:39:29.221904+00', '2027-01-04 12:39:29.239664+00', '2027-01-04 12:39:29.241349+00', '2027-01-04 12:39:29.241468+00', false, 'scan', 'tarry-5dljmmdma4zpenxbmx2jjoe6y2', 'fake', 'http://127.0.0.1:40723', 'done', '\x31'),
	(1, 2, 0, '2027-01-04 12:39:29.247624+00', '2027-01-04 12:40:02.247624+00', '2027-01-04 13:39:29.247624+00', '2027-01-04 12:39:29.250199+00', '2027-01-04 12:39:29.255706+00', '2027-01-04 12:39:29.255802+00', false, 'report', 'tarry-ol7zvulqhumcpxjusmbhf37py6', 'fake', 'http://127.0.0.1:40723', 'done', '\x31'),
	(2, 2, 1, '2027-01-04 12:39:29.282193+00', '2027-01-04 12:40:02.282193+00', '2126-12-11 12:39:29.282193+00', '2027-01-04 12:39:29.28355+00', '2027-01-04 12:39:29.284479+00', '2027-01-04 12:39:29.28451+00', false, 'scan/run', 'tarry-pvhwtbimtsaj2fbwzmchlr7ekp', 'acme', '', 'done', '\x7461736b2d'),
	(4, 2, 1, '2027-01-04 12:39:29.329069+00', '2027-01-04 12:40:02.329069+00', '2126-12-11 12:39:29.329069+00', '2027-01-04 12:39:29.330351+00', '2027-01-04 12:39:29.330965+00', '2027-01-04 12:39:29.330991+00', false, 'scan/run', 'tarry-rbjrip5mqfyfgb5muae6kvzmx7', 'acme', '', 'done', '\x7461736b2d6368696c6472656e'),
	(5, 1, 0, '2027-01-04 12:39:29.340628+00', '2027-01-04 12:40:02.340628+00', '2126-12-11 12:39:29.340628+00', '2027-01-04 12:39:29.342798+00', NULL, NULL, false, 'scan', 'tarry-oyxa2be6gi6h2vxcjp5r5aw7d4', '', '', '', '\x7461736b2d6368696c64'),
	(7, 2, 1, '2027-01-04 12:39:29.367947+00', '2027-01-04 12:40:02.367947+00', '2126-12-11 12:39:29.367947+00', '2027-01-04 12:39:29.370505+00', '2027-01-04 12:39:29.371643+00', '2027-01-04 12:39:29.371665+00', false, 'scan/run', 'tarry-hdqvheiqsoame2eaajjeo3k6kg', 'acme', '', 'done', '\x7461736b2d737563636565646564'),
	(9, 2, 1, '2027-01-04 12:39:29.449374+00', '2027-01-04 12:40:02.449374+00', '2126-12-11 12:39:29.449374+00', '2027-01-04 12:39:29.455982+00', NULL, '2027-01-04 12:39:29.487383+00', false, 'scan/run', 'tarry-74zshqxw7ykmapsersbmm7tidt', 'acme', '', 'stopped', '\x7461736b2d63616e63656c6c6564'),
	(10, 2, 1, '2027-01-04 12:39:29.526211+00', '2027-01-04 12:40:02.526211+00', '2126-12-11 12:39:29.526211+00', '2027-01-04 12:39:29.527333+00', NULL, '2027-01-04 12:39:29.555192+00', true, 'scan/run', 'tarry-yf5njhehahni2a3tdg5ddi7i2p', 'acme', '', 'orphan', '\x7461736b2d6f727068616e6564'),
	(11, 2, 1, '2027-01-04 12:39:29.609607+00', '2027-01-04 12:40:02.609607+00', '2126-12-11 12:39:29.609607+00', NULL, NULL, NULL, false, 'scan/run', 'tarry-57ejsynwun57ctpk7lix6t5dxp', 'acme', '', '', NULL),
	(14, 2, 1, '2027-01-04 12:39:30.872949+00', '2027-01-04 12:40:03.872949+00', '2126-12-11 12:39:30.872949+00', NULL, NULL, NULL, false, 'scan/run', 'tarry-xn4by2urmitjuirfaej4bw4za2', 'acme', '', '', NULL),
	(15, 2, 1, '2027-01-04 12:39:30.901931+00', '2027-01-04 12:40:03.901931+00', '2126-12-11 12:39:30.901931+00', '2027-01-04 12:39:30.903581+00', NULL, NULL, false, 'scan/run', 'tarry-dysz7ad23lvygmiieia6ff5qnb', 'acme', '', '', '\x7461736b2d706f6c6c696e67'),
	(16, 2, 1, '2027-01-04 12:39:30.92975+00', '2027-01-04 12:40:03.92975+00', '2126-12-11 12:39:30.92975+00', '2027-01-04 12:39:30.932044+00', NULL, NULL, false, 'scan/run', 'tarry-oq2xuin46g44izuj5jwgok63b5', 'acme', '', '', '\x7461736b2d636f6c6c656374696e67'),
	(17, 2, 1, '2027-01-04 12:39:32.046651+00', '2027-01-04 12:40:05.046651+00', '2126-12-11 12:39:32.046651+00', '2027-01-04 12:39:32.048673+00', NULL, NULL, false, 'scan/run', 'tarry-abksygv4mmrtamklxmznw6p75s', 'acme', '', '', '\x7461736b2d73746f7070696e67');
INSERT INTO tarry.workers (id, name, started_at, seen_at, lease, ended_at, crashed, held, capacity, workflows, steps, only_roots) OVERRIDING SYSTEM VALUE VALUES
	(1, 'worker', '2027-01-04 12:39:29.208398+00', '2027-01-04 12:39:33.217607+00', '00:00:10', '2027-01-04 12:39:33.236557+00', false, 0, 1000000, '{scan:fake,stored,stored-child}', '{"scan:fake ","scan:fake report","scan:fake result","scan:fake scan","stored ","stored call","stored each","stored nap","stored scan/run","stored tidy","stored-child ","stored-child scan"}', NULL);
INSERT INTO tarry.workflows (name, steps, first_account, seen_at) VALUES
	('scan:fake', '{scan,result,report}', 'fake', '2027-01-04 12:39:29.206612+00'),
	('stored', '{call,nap,scan/run,each,tidy}', '', '2027-01-04 12:39:29.206819+00'),
	('stored-child', '{scan}', '', '2027-01-04 12:39:29.206854+00');
SELECT pg_catalog.setval('tarry.commands_id_seq', 14, true);
SELECT pg_catalog.setval('tarry.history_id_seq', 48, true);
SELECT pg_catalog.setval('tarry.notices_id_seq', 8, true);
SELECT pg_catalog.setval('tarry.runs_id_seq', 23, true);
SELECT pg_catalog.setval('tarry.schedules_id_seq', 1, true);
SELECT pg_catalog.setval('tarry.workers_id_seq', 1, true);
ALTER TABLE ONLY tarry.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tarry.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (run_id, token, n);
ALTER TABLE ONLY tarry.commands
    ADD CONSTRAINT commands_pkey PRIMARY KEY (run_id, id);
ALTER TABLE ONLY tarry.fanouts
    ADD CONSTRAINT fanouts_pkey PRIMARY KEY (run_id, seq);
ALTER TABLE ONLY tarry.firings
    ADD CONSTRAINT firings_pkey PRIMARY KEY (schedule_id, seq);
ALTER TABLE ONLY tarry.hooks
    ADD CONSTRAINT hooks_pkey PRIMARY KEY (workflow, name);
ALTER TABLE ONLY tarry.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (tarry_version);
ALTER TABLE ONLY tarry.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tarry.outputs
    ADD CONSTRAINT outputs_pkey PRIMARY KEY (run_id, token);
ALTER TABLE ONLY tarry.permits
    ADD CONSTRAINT permits_pkey PRIMARY KEY (account, worker_id);
ALTER TABLE ONLY tarry.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (account);
ALTER TABLE ONLY tarry.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (run_id, token, n);
ALTER TABLE ONLY tarry.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tarry.schedules
    ADD CONSTRAINT schedules_name_key UNIQUE (name);
ALTER TABLE ONLY tarry.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tarry.slots
    ADD CONSTRAINT slots_pkey PRIMARY KEY (run_id, seq);
ALTER TABLE ONLY tarry.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (run_id, seq);
ALTER TABLE ONLY tarry.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tarry.workflows
    ADD CONSTRAINT workflows_pkey PRIMARY KEY (name);
CREATE INDEX endings_by_schedule ON tarry.endings USING btree (schedule_id);
CREATE INDEX history_by_run ON tarry.history USING btree (run_id);
CREATE INDEX notices_due ON tarry.notices USING btree (hook, due_at);
CREATE INDEX records_by_subject ON tarry.records USING btree (subject, class);
CREATE INDEX runs_by_age ON tarry.runs USING brin (created_at) WITH (autosummarize='on');
CREATE INDEX runs_by_end ON tarry.runs USING btree (ended_at) INCLUDE (state) WHERE (ended_at IS NOT NULL);
CREATE UNIQUE INDEX runs_by_key ON tarry.runs USING btree (key, workflow) WHERE (key IS NOT NULL);
CREATE INDEX runs_by_label ON tarry.runs USING gin (labels jsonb_path_ops) WHERE (labels IS NOT NULL);
CREATE INDEX runs_by_schedule ON tarry.runs USING btree (schedule_id) WHERE ((schedule_id IS NOT NULL) AND (ended_at IS NULL));
CREATE INDEX runs_by_state ON tarry.runs USING btree (state, id) WHERE (state <> 'succeeded'::text);
CREATE INDEX runs_by_workflow ON tarry.runs USING btree (workflow, id);
CREATE INDEX runs_children ON tarry.runs USING btree (parent_id, parent_seq, child_index) WHERE (parent_id IS NOT NULL);
CREATE INDEX runs_claim ON tarry.runs USING btree (worker_id, workflow, wake_at, id) WHERE (wake_at IS NOT NULL);
CREATE INDEX runs_held_back ON tarry.runs USING btree (parent_id, parent_seq, child_index) WHERE (held_back AND (ended_at IS NULL));
CREATE INDEX schedules_wake ON tarry.schedules USING btree (workflow, wake_at) WHERE (wake_at IS NOT NULL);
CREATE INDEX slots_granted ON tarry.slots USING btree (account) WHERE (granted_at IS NOT NULL);
CREATE INDEX slots_waiting ON tarry.slots USING btree (account, run_id) WHERE (granted_at IS NULL);
CREATE INDEX tasks_orphans ON tarry.tasks USING btree (run_id) WHERE orphan;
