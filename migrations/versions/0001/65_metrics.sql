-- What every process has counted, added up, so that any instance can answer a scrape for the whole ledger.
CREATE TABLE metric_totals (
    name   text COLLATE "C" NOT NULL,
    labels jsonb NOT NULL,
    value  float8 NOT NULL,
    PRIMARY KEY (name, labels)
) WITH (fillfactor = 50);
