"""The rules, as pure functions of events: no I/O, no clock, no chance."""
