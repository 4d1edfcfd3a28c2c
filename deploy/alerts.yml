# Prometheus alert rules. docs/operating/monitoring.md says what to do for each.
# Every instance reports the whole ledger, so each rule takes the maximum over a job. Give each ledger its own job.
groups:
  - name: onceledger
    rules:
      - alert: OnceledgerDown
        expr: max by (job) (up{job=~"onceledger.*"}) == 0 or absent(up{job=~"onceledger.*"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No instance answers a scrape."}

      - alert: OnceledgerCannotStore
        expr: max by (job) (onceledger_cannot_store) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Commands cannot be stored, so every checkout gets 503."}

      - alert: OnceledgerRoleDown
        expr: max by (job, role) (onceledger_role_processes{role!="api"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No {{ $labels.role }} is running."}

      - alert: OnceledgerDuplicateAlarm
        expr: max by (job, kind) (onceledger_alarm{kind!~"look_alikes|restore|secret_key"}) == 1
        labels: {severity: critical}
        annotations: {summary: "Customers may be getting charged twice right now ({{ $labels.kind }})."}

      - alert: OnceledgerLookAlikes
        expr: max by (job) (onceledger_alarm_size{kind="look_alikes"}) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} customers were charged twice under different references within ten minutes."}

      - alert: OnceledgerRestored
        expr: max by (job) (onceledger_alarm{kind="restore"}) == 1
        labels: {severity: critical}
        annotations: {summary: "The database is a copy or has gone back in time. Nothing is charged until someone resumes."}

      - alert: OnceledgerHeld
        expr: max by (job, cause) (onceledger_held) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Nothing is charged, as the ledger has not caught up with the provider ({{ $labels.cause }})."}

      - alert: OnceledgerUnknownOutcome
        expr: max by (job) (onceledger_oldest_unknown_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A call went unanswered, and after {{ $value | humanizeDuration }} the outcome is unknown."}

      - alert: OnceledgerWorkOverdue
        expr: max by (job, lane) (onceledger_work_overdue_seconds{lane!="bulk"}) > 120
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "Work in the {{ $labels.lane }} lane has waited {{ $value | humanizeDuration }} for a worker."}

      # A decline (402) is the bank's answer, and so no error. A 400 or 404 is rare unless our requests are wrong.
      - alert: OnceledgerProviderErrors
        expr: |
          max by (job) (
            sum by (job, instance) (rate(onceledger_provider_call_seconds_count{result!~"200|402"}[5m]))
            / sum by (job, instance) (rate(onceledger_provider_call_seconds_count[5m]))
          ) > 0.1
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $value | humanizePercentage }} of calls to the provider fail or get no verdict."}

      - alert: OnceledgerProviderSlow
        expr: |
          max by (job) (
            histogram_quantile(0.95, sum by (job, instance, le) (rate(onceledger_provider_call_seconds_bucket[5m])))
          ) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "One provider call in twenty takes over {{ $value | humanizeDuration }}."}

      - alert: OnceledgerRoleFailing
        expr: max by (job, role) (onceledger_role_failing) == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A part of the {{ $labels.role }}'s work keeps failing."}

      - alert: OnceledgerRoleRestarted
        expr: max by (job, role) (increase(onceledger_role_restarts_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.role }} died or made no progress, and was started again."}

      - alert: OnceledgerClockWrong
        expr: max by (job) (onceledger_clock_wrong) == 1
        labels: {severity: warning}
        annotations: {summary: "A clock has jumped, or the database's and the service's disagree."}

      - alert: OnceledgerLogLinesLost
        expr: max by (job) (increase(onceledger_log_lines_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Log lines are being dropped. A disk may be full."}

      - alert: OnceledgerKeysReused
        expr: max by (job) (increase(onceledger_idempotency_keys_reused_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A caller is sending one Idempotency-Key with different requests."}

      - alert: OnceledgerUnsettled
        expr: max by (job) (onceledger_oldest_unsettled_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A charge or refund has been pending for {{ $value | humanizeDuration }}."}

      - alert: OnceledgerReviewWaiting
        expr: max by (job) (onceledger_charges_in_review) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Charges waiting for a person: {{ $value }}."}

      - alert: OnceledgerDuplicates
        expr: max by (job, confidence) (onceledger_duplicate_charges{confidence!="possible"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Unrefunded {{ $labels.confidence }} duplicates: {{ $value }}."}

      - alert: OnceledgerPaused
        expr: max by (job, scope) (onceledger_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Still paused: {{ $labels.scope }}."}

      - alert: OnceledgerProjectionLag
        expr: max by (job) (onceledger_projection_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Reports are {{ $value | humanizeDuration }} behind the log."}

      - alert: OnceledgerBooksDiffer
        expr: max by (job) (onceledger_reconciliation_differences + onceledger_reconciliation_failed) > 0
        for: 90m
        labels: {severity: warning}
        annotations: {summary: "Reconciling with the provider fails, or finds differences."}

      - alert: OnceledgerWebhookFailing
        expr: max by (job, endpoint_id) (onceledger_webhook_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The shop's endpoint {{ $labels.endpoint_id }} is not taking its events."}

      - alert: OnceledgerGuardOutcomesUnknown
        expr: max by (job) (increase(onceledger_guard_calls_total{outcome="outcome_unknown"}[10m])) >= 5
        labels: {severity: warning}
        annotations: {summary: "Callers of the guard are getting no clear answer from Stripe."}

      - alert: OnceledgerGuardRefusing
        expr: |
          max by (job, outcome) (increase(onceledger_guard_calls_total{mode="enforce", outcome="reference_required"}[10m])) > 0
          or max by (job, outcome) (increase(onceledger_guard_calls_total{mode="enforce",
            outcome=~"reference_in_use|reference_refunded|refund_repeated"}[10m])) >= 10
        labels: {severity: warning}
        annotations: {summary: "The guard is refusing calls with {{ $labels.outcome }}."}
