CREATE TABLE events (
    position        bigint PRIMARY KEY CHECK (position > 0),
    occurred_at     timestamptz NOT NULL,
    recorded_at     timestamptz NOT NULL,
    version         integer NOT NULL CHECK (version > 0),
    schema          integer NOT NULL,
    stream          text COLLATE "C" NOT NULL,
    type            text NOT NULL,
    actor           text NOT NULL,
    idempotency_key text,
    hash            bytea NOT NULL,
    -- JSON kept as text: jsonb would reorder it, and the hash covers these very bytes.
    data            text NOT NULL,
    UNIQUE (stream, version)
);

CREATE TABLE idempotency_keys (
    key         text COLLATE "C" PRIMARY KEY,
    fingerprint bytea NOT NULL,
    status      smallint NOT NULL,
    location    text,
    body        text NOT NULL
);

-- Our ids and the provider's, so that each names one stream.
CREATE TABLE stream_ids (
    id     text COLLATE "C" PRIMARY KEY,
    stream text COLLATE "C" NOT NULL
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON idempotency_keys
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
