-- A reconciliation is an observation and not a fact about money, so it stays out of the log: one that finds
-- nothing new changes nothing there. One that was killed never gets its report.
CREATE TABLE reconciliations (
    id          text COLLATE "C" PRIMARY KEY,
    started_at  timestamptz NOT NULL,
    finished_at timestamptz,
    scheduled   boolean NOT NULL,
    has_rows    boolean NOT NULL,
    report      text
);
CREATE INDEX reconciliations_by_time ON reconciliations (finished_at, id);
CREATE INDEX reconciliations_with_rows ON reconciliations (started_at) WHERE has_rows;

-- Written as a run goes. `rank` puts differences first.
CREATE TABLE reconciliation_rows (
    reconciliation_id text COLLATE "C" NOT NULL,
    rank              smallint NOT NULL,
    number            integer NOT NULL,
    finding           text NOT NULL,
    PRIMARY KEY (reconciliation_id, rank, number)
);

-- When a scheduled run last began. The instance that moves this on does the next.
CREATE TABLE reconciliation_turn (
    only_row boolean PRIMARY KEY CHECK (only_row),
    taken_at timestamptz NOT NULL
);
