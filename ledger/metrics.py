"""What each process counts as it works. Counting touches only memory; a chore adds it to the ledger's totals."""

from prometheus_client import CollectorRegistry, Counter, Histogram

COUNTED = CollectorRegistry()

PROVIDER_CALL_SECONDS = Histogram(
    "onceledger_provider_call_seconds",
    "Calls to the provider, by endpoint and by HTTP status or the reason that there was none.",
    ["endpoint", "result"],
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
    registry=COUNTED,
)
KEYS_REUSED = Counter(
    "onceledger_idempotency_keys_reused", "Requests refused for reusing an Idempotency-Key.", registry=COUNTED
)
LOG_LINES_LOST = Counter("onceledger_log_lines_lost", "Log lines that standard error would not take.", registry=COUNTED)
ROLE_RESTARTS = Counter(
    "onceledger_role_restarts", "Roles started again after they died or made no progress.", ["role"], registry=COUNTED
)
GUARD_CALLS = Counter(
    "onceledger_guard_calls",
    "Calls to the guard, by its mode and by what became of them. In `watch`, by what `enforce` would have done.",
    ["mode", "outcome"],
    registry=COUNTED,
)
# Those that alerts watch must be seen at zero, or Prometheus misses their first rise.
for _outcome in ("outcome_unknown", "reference_required", "reference_in_use", "reference_refunded", "refund_repeated"):
    GUARD_CALLS.labels("enforce", _outcome)
