-- `encrypted` holds the URL and the signing secret, under a key that the database never sees. The migration fills it
-- for the endpoints of format 1. `locked_at` is when a worker found that its key does not open it.
ALTER TABLE webhook_endpoints
    DROP COLUMN url,
    DROP COLUMN secret,
    ADD COLUMN encrypted text NOT NULL DEFAULT '',
    ADD COLUMN locked_at timestamptz;
ALTER TABLE webhook_endpoints ALTER COLUMN encrypted DROP DEFAULT;

-- A dropped column stays in the table's files, and so in copies of them, until the table is written anew.
CLUSTER webhook_endpoints USING webhook_endpoints_pkey;
