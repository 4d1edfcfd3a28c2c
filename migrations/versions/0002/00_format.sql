-- The migration to each later format replaces this function, and every release before it then stops.
CREATE FUNCTION ledger_format() RETURNS integer LANGUAGE sql STABLE RETURN 2;

-- Each statement that appends or leases carries this in its WHERE, with the format that its release knows.
CREATE FUNCTION require_format(known integer) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF ledger_format() > known THEN
        RAISE EXCEPTION 'This ledger has format %, and this release knows only format %. Run the later release.',
            ledger_format(), known USING ERRCODE = 'OL001';
    END IF;
    RETURN true;
END $$;

-- Release 0.1.0 makes no such check, so the names that it calls now refuse. It takes this error code for an outage:
-- it answers 503 and logs the message, and callers send their orders again.
ALTER FUNCTION append_events RENAME TO append_batch;
ALTER FUNCTION lease_work RENAME TO lease_due_work;
ALTER FUNCTION lease_deliveries RENAME TO lease_due_deliveries;

CREATE FUNCTION refuse_format_1() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'This ledger has format %, which release 0.1.0 must not serve. Run the later release.',
        ledger_format() USING ERRCODE = 'object_not_in_prerequisite_state';
END $$;

CREATE FUNCTION append_events(jsonb, jsonb, jsonb, jsonb, jsonb) RETURNS void
    LANGUAGE sql AS $$ SELECT refuse_format_1() $$;
CREATE FUNCTION lease_work(text[], integer, interval, boolean) RETURNS void
    LANGUAGE sql AS $$ SELECT refuse_format_1() $$;
CREATE FUNCTION lease_deliveries(text, text[], integer, interval) RETURNS void
    LANGUAGE sql AS $$ SELECT refuse_format_1() $$;

DROP SCHEMA IF EXISTS projections_v1, projections_v1_draft CASCADE;
