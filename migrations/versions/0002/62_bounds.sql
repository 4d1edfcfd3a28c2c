-- An endpoint that answered with Retry-After gets nothing until then.
ALTER TABLE webhook_endpoints ADD COLUMN resting_until timestamptz;

-- For pruning.
CREATE INDEX provider_notices_by_time ON provider_notices (received_at);
