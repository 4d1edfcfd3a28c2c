-- Which database the ledger was last checked in. A dump or a copy brings this row along, where it no longer fits.
CREATE TABLE last_database (
    only_row      boolean PRIMARY KEY CHECK (only_row),
    cluster_id    bigint,
    database_id   bigint NOT NULL,
    log_id        bigint NOT NULL,
    started_at    timestamptz NOT NULL,
    -- Each host or socket folder that has reached it, and whether one has since the server started.
    places        text[] NOT NULL,
    place_checked boolean NOT NULL
);

-- While there is a row here, nothing goes out. `id` changes whenever catching up must begin again.
CREATE TABLE holds (
    only_row  boolean PRIMARY KEY CHECK (only_row),
    id        text NOT NULL,
    cause     text NOT NULL,
    since     timestamptz NOT NULL,
    log_end   bigint NOT NULL,
    list_from timestamptz,
    trouble   text
);

-- The earliest end of the log stands, and so does any cause that is graver than a restart.
CREATE FUNCTION begin_hold(new_cause text, new_list_from timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM lock_log();
    -- A ledger that was never served has sent nothing.
    IF NOT EXISTS (SELECT FROM events WHERE stream = 'operations:ledger' AND type = 'ModeChosen') THEN
        RETURN;
    END IF;
    INSERT INTO holds AS h (only_row, id, cause, since, log_end, list_from)
    SELECT true, gen_random_uuid(), new_cause, now(), max(position), new_list_from FROM events
    ON CONFLICT (only_row) DO UPDATE
    SET id = excluded.id, list_from = least(h.list_from, excluded.list_from),
        cause = CASE h.cause WHEN 'restart' THEN excluded.cause ELSE h.cause END;
    PERFORM pg_notify('onceledger', '');
END $$;

CREATE FUNCTION end_hold(hold_id text, OUT ended boolean) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_log();
    DELETE FROM holds WHERE id = hold_id;
    ended := FOUND;
    IF ended THEN
        -- What is open may have moved on in time that the log has lost, so it is read now and not in some hours.
        UPDATE work SET due_at = now() WHERE lane = 'lookups' AND due_at > now();
        PERFORM pg_notify('onceledger', '');
    END IF;
END $$;

-- Compares this database with the last, begins a hold if they differ, and returns the hold that stands.
-- `reached_by` is null from a caller that cannot say. The place is then judged by the next one that can.
CREATE FUNCTION check_database(reached_by text[]) RETURNS SETOF holds
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    last last_database;
    this last_database;
BEGIN
    this.database_id := (SELECT oid FROM pg_database WHERE datname = current_database());
    this.log_id := 'events'::regclass::oid;
    this.started_at := pg_postmaster_start_time();
    IF NOT EXISTS (
        SELECT FROM last_database l
        WHERE (l.database_id, l.log_id, l.started_at) = (this.database_id, this.log_id, this.started_at)
            AND (reached_by IS NULL OR (l.place_checked AND l.places @> reached_by))
    -- A session that cannot write can neither append nor lease, and may still read.
    ) AND current_setting('transaction_read_only') = 'off' AND has_table_privilege('last_database', 'UPDATE') THEN
        PERFORM lock_log();
        SELECT * INTO last FROM last_database;
        -- Some hosts keep this function from their customers.
        IF has_function_privilege('pg_control_system()', 'EXECUTE') THEN
            this.cluster_id := (pg_control_system()).system_identifier;
        END IF;
        this.places := coalesce(last.places, '{}');
        this.place_checked := last.place_checked;

        IF this.cluster_id <> last.cluster_id OR this.database_id <> last.database_id OR this.log_id <> last.log_id THEN
            PERFORM begin_hold('copy', NULL);
            this.places := '{}';
        ELSIF this.started_at IS DISTINCT FROM last.started_at THEN
            PERFORM begin_hold('restart', NULL);
            this.place_checked := false;
        END IF;
        IF reached_by IS NOT NULL THEN
            IF NOT this.place_checked AND this.places <> '{}' AND NOT this.places && reached_by THEN
                PERFORM begin_hold('copy', NULL);
                this.places := '{}';
            END IF;
            this.places := ARRAY(SELECT DISTINCT unnest(this.places || reached_by));
            this.place_checked := true;
        END IF;

        this.only_row := true;
        DELETE FROM last_database WHERE only_row;
        INSERT INTO last_database SELECT this.*;
    END IF;
    RETURN QUERY SELECT * FROM holds;
END $$;

-- On every append and not on every new connection, since a pooler keeps its clients' connections through a failover.
CREATE FUNCTION check_database_first() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM check_database(NULL);
    RETURN NULL;
END $$;

CREATE TRIGGER check_database BEFORE INSERT ON events FOR EACH STATEMENT EXECUTE FUNCTION check_database_first();
