# For `promtool test rules`. Each rule is silent at first, and then fires.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="scanwarden"}', values: "1x5 0 1x13 0x20" }
      - { series: scanwarden_ready, values: "0x3 1x15 0x20" }
      - { series: 'scanwarden_instances_refused_total{cause="disk_full"}', values: "0x19 0+1x20" }
      - { series: 'scanwarden_instances_refused_total{cause="interrupted"}', values: "0+1x40" }
      - { series: 'scanwarden_stacks{state="queued"}', values: "50x10 0x8 50x20" }
      - { series: 'scanwarden_reports_total{verdict="error"}', values: "0x5 1x13 1+1x20" }
      - { series: 'scanwarden_reports_total{verdict="review"}', values: "0+5x40" }
      - { series: 'scanwarden_outbox_oldest_seconds{destination="pacs"}', values: "60x19 0+60x20" }
      - { series: 'scanwarden_deliveries_total{result="refused"}', values: "0x20 1x19" }
      - { series: 'scanwarden_deliveries_total{result="failed"}', values: "0+1x40" }
      - { series: 'scanwarden_drifting_protocols{scanner="a", severity="info"}', values: "1x40" }
      - { series: 'scanwarden_drifting_protocols{scanner="b", severity="review"}', values: "0x19 1x20" }
      - { series: 'scanwarden_phantom_overdue{scanner="a"}', values: "0x19 1x20" }
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[19m]))
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - { labels: '{alertname="ScanwardenDown"}', value: 1 }
          - { labels: '{alertname="ScanwardenNotReady"}', value: 1 }
          - { labels: '{alertname="ScanwardenRefusesImages"}', value: 1 }
          - { labels: '{alertname="ScanwardenFallsBehind"}', value: 1 }
          - { labels: '{alertname="ScanwardenAnalysesFail"}', value: 1 }
          - { labels: '{alertname="ScanwardenDeliveryStuck"}', value: 1 }
          - { labels: '{alertname="ScanwardenDeliveryRefused"}', value: 1 }
          - { labels: '{alertname="PhantomScanOverdue"}', value: 1 }
          - { labels: '{alertname="ScannerDrifts"}', value: 1 }
    alert_rule_test:
      - eval_time: 39m
        alertname: ScannerDrifts
        exp_alerts:
          - exp_labels: { scanner: b, severity: warning }
            exp_annotations: { summary: b has drifted from its baseline. }
