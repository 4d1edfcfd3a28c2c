"""The alarm for bursts of duplicates."""
