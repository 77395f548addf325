# Alerts about the service itself. Until the receiver has an address, they show only at port 9093.
route:
  receiver: operators
  group_by: [alertname]
  repeat_interval: 12h

receivers:
  - name: operators
    # email_configs:
    #   - to: pacs-team@example.org
    #     from: qc@example.org
    #     smarthost: mail.example.org:587
