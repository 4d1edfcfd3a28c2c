-- What each standing alarm counts now. It changes with every charge of an incident, so it is no event.
CREATE TABLE alarm_counts (
    kind       text PRIMARY KEY,
    count      integer NOT NULL,
    at_least   boolean NOT NULL,
    counted_at timestamptz NOT NULL
);
