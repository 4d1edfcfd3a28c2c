-- The API and the console leave the reconciling that a close needs to a worker. A row goes when that is done, and
-- stays for a while if it failed. The worker that has it keeps moving `touched_at` on.
CREATE TABLE reconciliation_requests (
    until      timestamptz PRIMARY KEY,
    actor      text COLLATE "C" NOT NULL,
    again      boolean NOT NULL,
    touched_at timestamptz,
    failure    text
);
