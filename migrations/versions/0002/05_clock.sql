-- `recorded_at` never decreases, so one event stamped too late would stamp all that follow. Each append carries this
-- in its WHERE, with the latest time that its writer's own clock allows.
CREATE FUNCTION require_clock_before(latest timestamptz) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF clock_timestamp() > latest THEN
        RAISE EXCEPTION 'The database''s clock says %, which is ahead of this machine''s. Set the wrong one right.',
            date_trunc('second', clock_timestamp()) USING ERRCODE = 'OL002';
    END IF;
    RETURN true;
END $$;
