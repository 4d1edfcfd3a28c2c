-- A subject (a payment's stream, say) has a row here exactly while it has a next step.
CREATE TABLE work (
    subject      text COLLATE "C" PRIMARY KEY,
    version      integer NOT NULL,
    lane         text COLLATE "C" NOT NULL,
    tries        integer NOT NULL DEFAULT 0,
    due_at       timestamptz NOT NULL DEFAULT now(),
    leased_until timestamptz
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX work_by_lane ON work (lane, due_at);

-- Only ids are kept: a webhook's body holds addresses and client secrets, and is never trusted anyway.
CREATE TABLE provider_notices (
    id          text COLLATE "C" PRIMARY KEY,
    type        text NOT NULL,
    topic       text NOT NULL,
    live        boolean NOT NULL,
    object_id   text,
    payment_id  text,
    charge_id   text,
    ledger_id   text,
    received_at timestamptz NOT NULL DEFAULT now()
);

-- When each of the provider's endpoints may next be called, by any process. Not worth a write to the WAL.
CREATE UNLOGGED TABLE rate_limits (
    endpoint text PRIMARY KEY,
    free_at  timestamptz NOT NULL
);

-- The work table is often analysed while empty, and a scan planned then would be kept once it is large:
-- hence enable_seqscan on these functions.

-- Leases due rows, taking the lanes in turn so that a backlog in one holds up no other.
CREATE FUNCTION lease_work(lanes text[], most integer, lease interval, newest_first boolean)
RETURNS TABLE (subject text, tries integer)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    this_lane text;
    taken integer;
BEGIN
    -- A lease that a crash forgets costs nothing, so this transaction alone need not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true);
    FOREACH this_lane IN ARRAY lanes LOOP
        RETURN QUERY
        UPDATE work w SET leased_until = now() + lease
        WHERE w.subject = ANY (CASE WHEN newest_first THEN ARRAY(
            SELECT d.subject FROM work d
            WHERE d.lane = this_lane AND d.due_at <= now() AND coalesce(d.leased_until <= now(), true)
            ORDER BY d.due_at DESC LIMIT most FOR UPDATE SKIP LOCKED
        ) ELSE ARRAY(
            SELECT d.subject FROM work d
            WHERE d.lane = this_lane AND d.due_at <= now() AND coalesce(d.leased_until <= now(), true)
            ORDER BY d.due_at LIMIT most FOR UPDATE SKIP LOCKED
        ) END)
        RETURNING w.subject, w.tries;
        GET DIAGNOSTICS taken = ROW_COUNT;
        most := most - taken;
        EXIT WHEN most = 0;
    END LOOP;
END $$;

-- Hands leases back. A row is postponed or removed only at the version that its worker saw, or a refund that
-- landed meanwhile would be forgotten.
CREATE FUNCTION release_work(releases jsonb) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    r record;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    -- Appends touch the same rows in another order. Sharing their lock rules out a deadlock.
    PERFORM lock_log();
    FOR r IN
        SELECT * FROM jsonb_to_recordset(releases)
            AS (subject text, version integer, lane text, delay_seconds float8, tries integer)
    LOOP
        IF r.lane IS NULL THEN
            DELETE FROM work WHERE subject = r.subject AND version = r.version;
        ELSE
            UPDATE work
            SET lane = r.lane, tries = r.tries, leased_until = NULL,
                due_at = now() + make_interval(secs => r.delay_seconds)
            WHERE subject = r.subject AND version = r.version;
        END IF;
        IF NOT FOUND THEN
            UPDATE work SET leased_until = NULL WHERE subject = r.subject;
        END IF;
    END LOOP;
END $$;
