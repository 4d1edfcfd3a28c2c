-- What must stay out of the log.

-- The digest finds an address's token, and outlives erasure so that an import cannot bring the address back.
CREATE TABLE payers (
    token  text COLLATE "C" PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    email  text,
    erased boolean NOT NULL DEFAULT false
);

CREATE TABLE api_key_secrets (
    digest bytea PRIMARY KEY,
    key_id text NOT NULL
);
