-- One writer at a time is what makes positions gap-free and in commit order.
CREATE FUNCTION lock_log() RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(1869505381, 1) $$;

CREATE FUNCTION hashed_time(moment timestamptz) RETURNS text LANGUAGE sql STABLE
    RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- NUL ends each field because no text can hold one.
CREATE FUNCTION hashed_field(field text) RETURNS bytea LANGUAGE sql STABLE
    RETURN convert_to(field, 'UTF8') || '\x00'::bytea;

CREATE FUNCTION chain_link(previous bytea, first_previous bytea, envelope bytea) RETURNS bytea
    LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN sha256(coalesce(previous, first_previous) || envelope); END $$;

-- Over a running window, this gives each row the hash of the row before and its own envelope.
CREATE AGGREGATE hash_chain(first_previous bytea, envelope bytea) (SFUNC = chain_link, STYPE = bytea);

-- Appends a batch of items, each all or nothing. Every row of every argument names its item by number.
-- Returns the items turned away, by reason; the caller reads any details afterwards, so that the result is
-- small and the lock is never held while a client is slow.
CREATE FUNCTION append_events(
    new_keys jsonb, writes jsonb, new_events jsonb, new_ids jsonb, emails jsonb,
    OUT key_used integer[], OUT stale integer[], OUT id_taken integer[]
) LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    refused integer[];
    head record;
    head_position bigint;
    head_hash bytea;
    recorded timestamptz;
    recorded_field bytea;
    appended bigint;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE EXCEPTION 'append_events must see what was committed while it waited: use read committed';
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    -- Items are checked against the log as it stood, so they must not depend on each other.
    IF (SELECT count(*) <> count(DISTINCT w.stream COLLATE "C") FROM jsonb_to_recordset(writes) AS w(stream text)) THEN
        RAISE EXCEPTION 'a batch may name each stream once';
    END IF;

    PERFORM lock_log();

    key_used := ARRAY(
        SELECT k.item FROM jsonb_to_recordset(new_keys) AS k(item integer, key text)
        WHERE (SELECT true FROM idempotency_keys used WHERE used.key = k.key));
    stale := ARRAY(
        SELECT w.item FROM jsonb_to_recordset(writes) AS w(item integer, stream text, expected integer)
        WHERE w.expected <> coalesce(
            (SELECT e.version FROM events e WHERE e.stream = w.stream ORDER BY e.version DESC LIMIT 1), 0));
    -- An id may move only between the streams of one item, as when two records of one charge are merged.
    id_taken := ARRAY(
        SELECT i.item FROM jsonb_to_recordset(new_ids) AS i(item integer, id text, streams text[])
        WHERE (SELECT owned.stream <> ALL (i.streams) FROM stream_ids owned WHERE owned.id = i.id));
    refused := key_used || stale || id_taken;

    SELECT e.position, e.hash, e.recorded_at INTO head FROM events e ORDER BY e.position DESC LIMIT 1;
    head_position := coalesce(head.position, 0);
    head_hash := coalesce(head.hash, decode(repeat('00', 32), 'hex'));
    recorded := greatest(clock_timestamp(), head.recorded_at);
    recorded_field := hashed_field(hashed_time(recorded));

    INSERT INTO events
        (position, stream, version, type, schema, occurred_at, recorded_at, actor, idempotency_key, data, hash)
    SELECT e.position, e.stream, e.version, e.type, e.schema, e.occurred_at, recorded, e.actor, e.key, e.data,
        hash_chain(head_hash,
            hashed_field(e.position::text) || hashed_field(e.stream) || hashed_field(e.version::text)
            || hashed_field(e.type) || hashed_field(e.schema::text) || hashed_field(hashed_time(e.occurred_at))
            || recorded_field || hashed_field(e.actor) || hashed_field(coalesce(e.key, ''))
            || hashed_field(e.data)
        ) OVER (ORDER BY e.ordinality ROWS UNBOUNDED PRECEDING)
    FROM (
        SELECT n.*, head_position + row_number() OVER (ORDER BY n.ordinality) AS position
        FROM ROWS FROM (jsonb_to_recordset(new_events) AS (
            item integer, stream text, version integer, type text, schema integer, occurred_at timestamptz,
            actor text, key text, data text
        )) WITH ORDINALITY AS n
        WHERE n.item <> ALL (refused)
    ) e;
    GET DIAGNOSTICS appended = ROW_COUNT;

    INSERT INTO idempotency_keys (key, fingerprint, status, location, body)
    SELECT k.key, decode(k.fingerprint, 'hex'), k.status, k.location, k.body
    FROM jsonb_to_recordset(new_keys)
        AS k(item integer, key text, fingerprint text, status smallint, location text, body text)
    WHERE k.item <> ALL (refused);

    INSERT INTO stream_ids (id, stream)
    SELECT i.id, i.stream FROM jsonb_to_recordset(new_ids) AS i(item integer, id text, stream text)
    WHERE i.item <> ALL (refused)
    ON CONFLICT (id) DO UPDATE SET stream = excluded.stream;

    -- A lease outlasts an append: its worker is either the writer, or finds the new version on release.
    INSERT INTO work (subject, version, lane)
    SELECT w.stream, w.version, w.lane
    FROM jsonb_to_recordset(writes) AS w(item integer, stream text, expected integer, version integer, lane text)
    WHERE w.item <> ALL (refused) AND w.version > w.expected AND w.lane IS NOT NULL
    ON CONFLICT (subject) DO UPDATE
    SET version = excluded.version, lane = excluded.lane, due_at = excluded.due_at, tries = 0;

    DELETE FROM work WHERE subject = ANY (ARRAY(
        SELECT w.stream
        FROM jsonb_to_recordset(writes) AS w(item integer, stream text, expected integer, version integer, lane text)
        WHERE w.item <> ALL (refused) AND w.version > w.expected AND w.lane IS NULL));

    IF emails <> '[]' THEN
        UPDATE payers p SET email = m.email
        FROM jsonb_to_recordset(emails) AS m(item integer, token text, email text)
        WHERE m.item <> ALL (refused) AND p.token = m.token AND p.email IS NULL AND NOT p.erased;
    END IF;

    IF appended > 0 THEN
        PERFORM pg_notify('onceledger', '');
    END IF;
END $$;
