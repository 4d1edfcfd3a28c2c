-- Console sessions and single-use sign-in links. They live here so that every instance honours them.
CREATE TABLE console_tokens (
    digest     bytea PRIMARY KEY,
    kind       text NOT NULL CHECK (kind IN ('session', 'link')),
    key_id     text NOT NULL,
    expires_at timestamptz NOT NULL
);
