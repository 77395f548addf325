# scanwarden beside a PACS and its monitoring. Run ./make-secrets once, then `docker compose up -d`.
# Every port is published on loopback only. docs/how-to/install.md says how to expose them.
name: scanwarden

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

services:
  scanwarden:
    <<: *service
    build: { context: .., args: [TORCH_INDEX] }
    image: scanwarden:local
    init: true
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    stop_grace_period: 60s
    environment:
      SCANWARDEN_STORAGE__DATABASE_URL: postgresql://scanwarden:${POSTGRES_PASSWORD:?run ./make-secrets}@postgres/scanwarden
      TZ: ${TZ:-UTC}
    volumes:
      - scanwarden:/data
      - ./secrets/scanwarden.toml:/etc/scanwarden/scanwarden.toml:ro
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:11112:11112"]
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    <<: *service
    image: postgres:18
    environment:
      POSTGRES_USER: scanwarden
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=scanwarden]
      interval: 5s
      retries: 12

  orthanc:
    <<: *service
    image: orthancteam/orthanc:26.11.0
    environment:
      ORTHANC__REGISTERED_USERS: '{"admin": "${ORTHANC_PASSWORD}"}'
      DICOM_WEB_PLUGIN_ENABLED: "true"
    volumes:
      - orthanc:/var/lib/orthanc/db
      - ./orthanc.json:/etc/orthanc/scanwarden.json:ro
      - ./forward.lua:/etc/forward.lua:ro
    ports: ["127.0.0.1:8042:8042", "127.0.0.1:4242:4242"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.16.0
    volumes:
      - prometheus:/prometheus
      - ./prometheus:/etc/prometheus:ro
      - ./secrets/prometheus-token:/run/scanwarden-token:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.35.0
    volumes:
      - alertmanager:/alertmanager
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    <<: *service
    image: grafana/grafana:13.3.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes: { scanwarden: {}, postgres: {}, orthanc: {}, prometheus: {}, alertmanager: {}, grafana: {} }
