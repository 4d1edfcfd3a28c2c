# For `promtool test rules`. Two instances report the same ledger, and one alert must come of it.
rule_files: [../../../deploy/alerts.yml]
tests:
  - name: a healthy ledger with declines, a billing run and one dead instance raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="onceledger", instance="a"}', values: 1+0x120}
      - {series: 'up{job="onceledger", instance="b"}', values: 0+0x120}
      - {series: 'onceledger_provider_call_seconds_count{job="onceledger", instance="a", result="200"}', values: 0+60x120}
      - {series: 'onceledger_provider_call_seconds_count{job="onceledger", instance="a", result="402"}', values: 0+60x120}
      - {series: 'onceledger_provider_call_seconds_count{job="onceledger", instance="a", result="timeout"}', values: 0+1x120}
      - {series: 'onceledger_provider_call_seconds_bucket{job="onceledger", instance="a", le="1.0"}', values: 0+120x120}
      - {series: 'onceledger_provider_call_seconds_bucket{job="onceledger", instance="a", le="+Inf"}', values: 0+121x120}
      - {series: 'onceledger_idempotency_keys_reused_total{job="onceledger", instance="a"}', values: 7+0x120}
      - {series: 'onceledger_work_overdue_seconds{job="onceledger", instance="a", lane="bulk"}', values: 0+60x120}
      - {series: 'onceledger_duplicate_charges{job="onceledger", instance="a", confidence="possible"}', values: 9+0x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: each trouble raises its alert once
    interval: 1m
    input_series:
      - {series: 'up{job="onceledger", instance="a"}', values: 0+0x120}
      - {series: 'onceledger_alarm{job="onceledger", instance="a", kind="repeats"}', values: 1+0x120}
      - {series: 'onceledger_alarm{job="onceledger", instance="b", kind="repeats"}', values: 1+0x120}
      - {series: 'onceledger_oldest_unknown_seconds{job="onceledger", instance="a"}', values: 0+60x120}
      - {series: 'onceledger_oldest_unsettled_seconds{job="onceledger", instance="a"}', values: 0+60x120}
      - {series: 'onceledger_work_overdue_seconds{job="onceledger", instance="a", lane="charges"}', values: 0+60x120}
      - {series: 'onceledger_provider_call_seconds_count{job="onceledger", instance="a", result="200"}', values: 0+60x120}
      - {series: 'onceledger_provider_call_seconds_count{job="onceledger", instance="a", result="401"}', values: 0+20x120}
      - {series: 'onceledger_provider_call_seconds_bucket{job="onceledger", instance="a", le="5.0"}', values: 0+60x120}
      - {series: 'onceledger_provider_call_seconds_bucket{job="onceledger", instance="a", le="10.0"}', values: 0+80x120}
      - {series: 'onceledger_provider_call_seconds_bucket{job="onceledger", instance="a", le="+Inf"}', values: 0+80x120}
      - {series: 'onceledger_idempotency_keys_reused_total{job="onceledger", instance="a"}', values: 0+0x115 1+0x4}
      - {series: 'onceledger_charges_in_review{job="onceledger", instance="a"}', values: 1+0x120}
      - {series: 'onceledger_duplicate_charges{job="onceledger", instance="a", confidence="certain"}', values: 1+0x120}
      - {series: 'onceledger_paused{job="onceledger", instance="a", scope="charges"}', values: 1+0x120}
      - {series: 'onceledger_alarm{job="onceledger", instance="a", kind="restore"}', values: 1+0x120}
      - {series: 'onceledger_alarm_size{job="onceledger", instance="a", kind="look_alikes"}', values: 40+0x120}
      - {series: 'onceledger_held{job="onceledger", instance="a", cause="restart"}', values: 1+0x120}
      - {series: 'onceledger_projection_lag_seconds{job="onceledger", instance="a"}', values: 0+60x120}
      - {series: 'onceledger_reconciliation_differences{job="onceledger", instance="a"}', values: 0+0x120}
      - {series: 'onceledger_reconciliation_failed{job="onceledger", instance="a"}', values: 1+0x120}
      - {series: 'onceledger_webhook_failing{job="onceledger", instance="a", endpoint_id="whk_1"}', values: 1+0x120}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}) == 1)
        eval_time: 2h
        exp_samples: [{labels: "{}", value: 17}]

  - name: a provider that refuses our requests is not healthy
    interval: 1m
    input_series:
      - {series: 'up{job="onceledger", instance="a"}', values: 1+0x120}
      - {series: 'onceledger_provider_call_seconds_count{job="onceledger", instance="a", result="200"}', values: 0+60x120}
      - {series: 'onceledger_provider_call_seconds_count{job="onceledger", instance="a", result="400"}', values: 0+30x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples: [{labels: '{alertname="OnceledgerProviderErrors"}', value: 1}]

  - name: look-alikes raise their own alert and no other, with the present count, until the alarm clears
    interval: 1m
    input_series:
      - {series: 'up{job="onceledger", instance="a"}', values: 1+0x10}
      - {series: 'onceledger_alarm{job="onceledger", instance="a", kind="look_alikes"}', values: 0 1 1 0}
      - {series: 'onceledger_alarm_size{job="onceledger", instance="a", kind="look_alikes"}', values: 0 10 40 0}
      - {series: 'onceledger_alarm_size{job="onceledger", instance="b", kind="look_alikes"}', values: 0 10 38 0}
    alert_rule_test:
      - {alertname: OnceledgerLookAlikes, eval_time: 0m}
      - alertname: OnceledgerLookAlikes
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: onceledger, severity: critical}
            exp_annotations: {summary: 40 customers were charged twice under different references within ten minutes.}
      - {alertname: OnceledgerDuplicateAlarm, eval_time: 2m}
      - {alertname: OnceledgerLookAlikes, eval_time: 3m}

  - name: trouble with the service itself raises its own alerts, even if only one instance has it
    interval: 1m
    input_series:
      - {series: 'up{job="onceledger", instance="a"}', values: 1+0x20}
      - {series: 'onceledger_cannot_store{job="onceledger", instance="a"}', values: 0+0x20}
      - {series: 'onceledger_cannot_store{job="onceledger", instance="b"}', values: 0+0x9 1+0x10}
      - {series: 'onceledger_role_processes{job="onceledger", instance="a", role="worker"}', values: 1+0x9 0+0x10}
      - {series: 'onceledger_role_failing{job="onceledger", instance="a", role="projector"}', values: 0+0x9 1+0x10}
      - {series: 'onceledger_role_restarts_total{job="onceledger", instance="a", role="api"}', values: 0+0x9 1+0x10}
      - {series: 'onceledger_clock_wrong{job="onceledger", instance="a"}', values: 0+0x9 1+0x10}
      - {series: 'onceledger_log_lines_lost_total{job="onceledger", instance="a"}', values: 0+0x9 5+0x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OnceledgerCannotStore"}', value: 1}
          - {labels: '{alertname="OnceledgerRoleDown"}', value: 1}
          - {labels: '{alertname="OnceledgerRoleFailing"}', value: 1}
          - {labels: '{alertname="OnceledgerRoleRestarted"}', value: 1}
          - {labels: '{alertname="OnceledgerClockWrong"}', value: 1}
          - {labels: '{alertname="OnceledgerLogLinesLost"}', value: 1}

  - name: the guard alerts on unknown outcomes and on refusals, but not on repeats or on what it only watches
    interval: 1m
    input_series:
      - {series: 'up{job="onceledger", instance="a"}', values: 1+0x20}
      - {series: 'onceledger_guard_calls_total{job="onceledger", mode="enforce", outcome="repeat"}', values: 0+50x20}
      - {series: 'onceledger_guard_calls_total{job="onceledger", mode="watch", outcome="reference_required"}', values: 0+50x20}
      - {series: 'onceledger_guard_calls_total{job="onceledger", mode="enforce", outcome="refund_repeated"}', values: 0 1+0x19}
      - {series: 'onceledger_guard_calls_total{job="onceledger", mode="enforce", outcome="outcome_unknown"}', values: 0+0x9 2+2x10}
      - {series: 'onceledger_guard_calls_total{job="onceledger", mode="enforce", outcome="reference_required"}', values: 0+0x9 1+0x10}
      - {series: 'onceledger_guard_calls_total{job="onceledger", mode="enforce", outcome="reference_in_use"}', values: 0+0x9 5+5x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OnceledgerGuardOutcomesUnknown"}', value: 1}
          - {labels: '{alertname="OnceledgerGuardRefusing"}', value: 2}
