-- The log says which endpoints exist. This holds what must stay out of it (a URL can carry a password), and how far
-- each has got: every event up to `position` was delivered, was not wanted, or has a row in webhook_deliveries.
CREATE TABLE webhook_endpoints (
    id         text COLLATE "C" PRIMARY KEY,
    url        text NOT NULL,
    secret     text NOT NULL,
    position   bigint NOT NULL,
    stopped    boolean NOT NULL DEFAULT false,
    last_error text
) WITH (fillfactor = 50);

-- Events that an endpoint has yet to take. The body is read from the log at each try, so none is kept here.
CREATE TABLE webhook_deliveries (
    endpoint_id text COLLATE "C" NOT NULL REFERENCES webhook_endpoints ON DELETE CASCADE,
    position    bigint NOT NULL,
    failures    integer NOT NULL DEFAULT 0,
    due_at      timestamptz,  -- null once given up
    PRIMARY KEY (endpoint_id, position)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX webhook_deliveries_due ON webhook_deliveries (endpoint_id, due_at);

-- Each function below takes the endpoint's row first, so that instances take turns and cannot deadlock.

-- Leases up to `most` deliveries: those that are due, and then new events. New events get rows only as they are
-- tried, so a dead endpoint's backlog stays in the log. `more` says that another call would find more.
CREATE FUNCTION lease_deliveries(
    endpoint text, types text[], most integer, lease interval, OUT positions bigint[], OUT failures integer[],
    OUT more boolean
) LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    head bigint := (SELECT max(e.position) FROM events e);
    reached bigint;
    horizon bigint;
    fresh bigint[];
BEGIN
    positions := '{}';
    failures := '{}';
    more := false;
    -- A lease that a crash forgets only repeats a delivery, so this need not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true);
    -- With nothing to do it locks nothing, and so writes nothing.
    SELECT w.position INTO reached FROM webhook_endpoints w
    WHERE w.id = endpoint AND NOT w.stopped AND (w.position < head OR EXISTS (
        SELECT FROM webhook_deliveries d WHERE d.endpoint_id = endpoint AND d.due_at <= now()))
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    WITH leased AS (
        UPDATE webhook_deliveries d SET due_at = now() + lease
        WHERE d.endpoint_id = endpoint AND d.position = ANY (ARRAY(
            SELECT due.position FROM webhook_deliveries due
            WHERE due.endpoint_id = endpoint AND due.due_at <= now() ORDER BY due.due_at LIMIT most))
        RETURNING d.position, d.failures
    )
    SELECT coalesce(array_agg(l.position), '{}'), coalesce(array_agg(l.failures), '{}') INTO positions, failures
    FROM leased l;
    most := most - cardinality(positions);
    more := true;
    IF most = 0 THEN
        RETURN;
    END IF;

    -- The horizon bounds the search of an endpoint that wants only rare events.
    horizon := greatest(reached, least(head, reached + 10000));
    fresh := ARRAY(
        SELECT e.position FROM events e
        WHERE e.position > reached AND e.position <= horizon AND (types = '{}' OR e.type = ANY (types))
        ORDER BY e.position LIMIT most);
    reached := coalesce(fresh[most], horizon);
    INSERT INTO webhook_deliveries (endpoint_id, position, due_at) SELECT endpoint, unnest(fresh), now() + lease;
    UPDATE webhook_endpoints w SET position = reached WHERE w.id = endpoint;
    positions := positions || fresh;
    failures := failures || array_fill(0, ARRAY[cardinality(fresh)]);
    more := reached < head;
END $$;

-- A try with no `error` was taken. One with an error is due again after `delay_seconds` or, given none, never.
CREATE FUNCTION settle_deliveries(endpoint text, tries jsonb, cause text, gone boolean) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    t record;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE webhook_endpoints SET last_error = coalesce(cause, last_error), stopped = stopped OR gone WHERE id = endpoint;
    FOR t IN
        SELECT * FROM jsonb_to_recordset(tries) AS (position bigint, failures integer, error text, delay_seconds float8)
    LOOP
        IF t.error IS NULL THEN
            DELETE FROM webhook_deliveries WHERE endpoint_id = endpoint AND position = t.position;
        ELSE
            UPDATE webhook_deliveries
            SET failures = failures + 1, due_at = now() + make_interval(secs => t.delay_seconds)
            WHERE endpoint_id = endpoint AND position = t.position AND failures = t.failures;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION resend_deliveries(endpoint text, from_position bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE webhook_endpoints SET stopped = false, position = least(position, from_position - 1) WHERE id = endpoint;
    DELETE FROM webhook_deliveries WHERE endpoint_id = endpoint AND position >= from_position;
    UPDATE webhook_deliveries SET failures = 0, due_at = now() WHERE endpoint_id = endpoint;
$$;
