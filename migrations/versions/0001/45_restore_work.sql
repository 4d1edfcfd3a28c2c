-- Makes work rows again from a replay of the log. A stream that has grown since is left alone: its later append
-- wrote the row, or removed it.
CREATE FUNCTION restore_work(wanted jsonb, OUT restored integer)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM lock_log();
    INSERT INTO work (subject, version, lane)
    SELECT w.subject, w.version, w.lane FROM jsonb_to_recordset(wanted) AS w(subject text, version integer, lane text)
    WHERE w.version = (SELECT max(e.version) FROM events e WHERE e.stream = w.subject)
    ON CONFLICT (subject) DO UPDATE SET version = excluded.version, lane = excluded.lane, due_at = now(), tries = 0
    WHERE work.version <> excluded.version;
    GET DIAGNOSTICS restored = ROW_COUNT;
END $$;
