-- The queue for an endpoint is `free_at - booked_at` long, whatever the clock has done since.
TRUNCATE rate_limits;
ALTER TABLE rate_limits ADD COLUMN booked_at timestamptz NOT NULL;

-- What each running role last said of itself. Unlogged, so that writing it waits for no disk or standby.
CREATE UNLOGGED TABLE heartbeats (
    instance text COLLATE "C",
    role     text COLLATE "C",
    seen_at  timestamptz NOT NULL,
    restarts integer NOT NULL,
    trouble  text,
    clock    text,
    PRIMARY KEY (instance, role)
) WITH (fillfactor = 20);

-- Written only to see whether a synchronous standby confirms it.
CREATE TABLE standby_probe (only_row boolean PRIMARY KEY CHECK (only_row));

CREATE FUNCTION probe_standby() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- As an append does.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    -- Without a standby this writes nothing, but is still refused wherever an append would be.
    INSERT INTO standby_probe SELECT true WHERE current_setting('synchronous_standby_names') <> ''
    ON CONFLICT (only_row) DO UPDATE SET only_row = true;
END $$;

-- Spills about a megabyte to a temporary file, since a table takes new room only when its last page is full.
CREATE FUNCTION probe_disk() RETURNS bigint LANGUAGE sql SET work_mem = '64kB'
    RETURN (SELECT count(*) FROM generate_series(1, 75000));

-- Makes leases last `lease` from now. One that was handed back stays so, and a row in use waits for the next call.
CREATE FUNCTION extend_leases(subjects text[], lease interval) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE work SET leased_until = now() + lease WHERE subject = ANY (ARRAY(
        SELECT subject FROM work WHERE subject = ANY (subjects) AND leased_until IS NOT NULL FOR UPDATE SKIP LOCKED));
END $$;

CREATE TABLE last_clock_reading (
    only_row boolean PRIMARY KEY CHECK (only_row),
    read_at  timestamptz NOT NULL
) WITH (fillfactor = 20);

CREATE FUNCTION longest_backoff(tries integer) RETURNS interval LANGUAGE sql IMMUTABLE
    RETURN make_interval(secs => 30 + least(2 ^ least(tries, 20), 6 * 3600));

-- Brings forward what a clock that was set back has left in the future, and returns how far it went back, if that
-- is known. To try anything early is safe.
CREATE FUNCTION shorten_waits(longest_lease interval, OUT went_back interval) LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    went_back := (SELECT read_at FROM last_clock_reading FOR UPDATE) - clock_timestamp();
    INSERT INTO last_clock_reading VALUES (true, clock_timestamp())
    ON CONFLICT (only_row) DO UPDATE SET read_at = excluded.read_at;

    IF went_back > '0' THEN
        PERFORM lock_log();
        UPDATE work SET due_at = least(due_at, greatest(due_at - went_back, now())), leased_until = NULL
        WHERE greatest(due_at, leased_until) > now();
        PERFORM FROM webhook_endpoints ORDER BY id FOR UPDATE;
        UPDATE webhook_endpoints SET resting_until = resting_until - went_back WHERE resting_until > now();
        UPDATE webhook_deliveries SET due_at = greatest(due_at - went_back, now()) WHERE due_at > now();
    ELSE
        went_back := NULL;
    END IF;

    -- A clock may also go forth and back between two readings. So no wait may be longer than any that we set.
    UPDATE work SET due_at = least(due_at, now() + longest_backoff(tries)), leased_until = NULL
    WHERE subject = ANY (ARRAY(
        SELECT subject FROM work
        WHERE leased_until > clock_timestamp() + longest_lease
            OR CASE WHEN due_at > now() THEN due_at > now() + longest_backoff(tries) END
        FOR UPDATE SKIP LOCKED));
    UPDATE webhook_deliveries SET due_at = now() WHERE (endpoint_id, position) IN (
        SELECT d.endpoint_id, d.position FROM webhook_endpoints e JOIN webhook_deliveries d ON d.endpoint_id = e.id
        WHERE d.due_at > now() + '27 hours' FOR UPDATE OF d SKIP LOCKED);
END $$;
