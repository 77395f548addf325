groups:
  - name: scanwarden
    rules:
      - alert: ScanwardenDown
        expr: up{job="scanwarden"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "scanwarden does not answer. Run `scanwarden doctor`." }
      - alert: ScanwardenNotReady
        expr: scanwarden_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "scanwarden cannot do its work. /readyz says why." }
      - alert: ScanwardenRefusesImages
        expr: sum by (cause) (increase(scanwarden_instances_refused_total{cause=~"disk_full|queue_full|write_failed|too_large"}[10m])) > 0
        labels: { severity: critical }
        annotations: { summary: "Images are being refused: {{ $labels.cause }}." }
      - alert: ScanwardenFallsBehind
        expr: scanwarden_stacks{state="queued"} > 20
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Scans wait for a worker. Raise workers.count, or add cores." }
      - alert: ScanwardenAnalysesFail
        expr: sum(increase(scanwarden_reports_total{verdict="error"}[1h])) > 3
        labels: { severity: warning }
        annotations: { summary: "Several scans could not be analysed in the last hour." }
      - alert: ScanwardenDeliveryStuck
        expr: scanwarden_outbox_oldest_seconds > 900
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.destination }} has not taken a delivery for 15 minutes." }
      - alert: ScanwardenDeliveryRefused
        expr: increase(scanwarden_deliveries_total{result="refused"}[1h]) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.destination }} has refused a result. The Deliveries page says why." }
      - alert: PhantomScanOverdue
        expr: scanwarden_phantom_overdue > 0
        labels: { severity: warning }
        annotations: { summary: "The ACR phantom scan of {{ $labels.scanner }} is overdue." }
      - alert: ScannerDrifts
        expr: scanwarden_drifting_protocols{severity="review"} > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.scanner }} has drifted from its baseline." }
