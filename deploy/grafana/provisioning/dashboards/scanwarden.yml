apiVersion: 1
providers:
  - name: scanwarden
    type: file
    options:
      path: /etc/grafana/dashboards
