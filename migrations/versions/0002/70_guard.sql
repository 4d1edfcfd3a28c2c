-- Keys the guard's digests of parameters. It is kept out of the log, whose readers could otherwise test a guess.
CREATE TABLE guard_secret (
    only_row boolean PRIMARY KEY CHECK (only_row),
    secret   bytea NOT NULL
);
INSERT INTO guard_secret VALUES (true, uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

-- The rest feeds the guard's report. No decision reads it, and old rows are deleted.
CREATE TABLE guard_calls (
    hour    timestamptz NOT NULL,
    mode    text COLLATE "C" NOT NULL,
    route   text COLLATE "C" NOT NULL,
    outcome text COLLATE "C" NOT NULL,
    calls   bigint NOT NULL,
    PRIMARY KEY (hour, mode, route, outcome)
) WITH (fillfactor = 70);

-- The last create for each order, as a digest of each parameter, to tell which of them vary between tries.
CREATE TABLE guard_last_calls (
    subject   text COLLATE "C" PRIMARY KEY,
    digests   jsonb NOT NULL,
    object_id text COLLATE "C",
    seen_at   timestamptz NOT NULL
);
CREATE INDEX guard_last_calls_by_time ON guard_last_calls (seen_at);

CREATE TABLE guard_stops (
    hour      timestamptz NOT NULL,
    mode      text COLLATE "C" NOT NULL,
    route     text COLLATE "C" NOT NULL,
    outcome   text COLLATE "C" NOT NULL,
    reference text COLLATE "C" NOT NULL,
    calls     bigint NOT NULL,
    last_at   timestamptz NOT NULL,
    differs   text[] NOT NULL,
    is_later  boolean NOT NULL,
    PRIMARY KEY (hour, mode, route, outcome, reference)
);
