# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a backend that does not answer fires; one that answers 404 does not
    interval: 1m
    input_series:
      - {series: 'countersign_runtime_calls_total{namespace="shop", installation="acme", outcome="ok"}', values: 0+9x30}
      - {series: 'countersign_runtime_calls_total{namespace="shop", installation="acme", outcome="backend_failed"}', values: 0+1x30}
      - {series: 'countersign_runtime_calls_total{namespace="shop", installation="globex", outcome="backend_refused"}', values: 0+9x30}
    alert_rule_test:
      - alertname: CountersignBackendFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: shop, installation: acme, severity: critical}
            exp_annotations:
              summary: Over 5% of acme's calls get no answer from their backend.
              action: Run `countersign doctor acme`, and read `error` in the call log.
  - name: standby replicas alone fire
    interval: 1m
    input_series:
      - {series: 'countersign_operator_leader{pod="a"}', values: 1+0x9 0+0x20}
      - {series: 'countersign_operator_leader{pod="b"}', values: 0+0x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="CountersignNoLeader"})', eval_time: 9m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="CountersignNoLeader", alertstate="firing"})', eval_time: 20m, exp_samples: [{value: 1}]}
