# Moves the analysis to Dask workers: docker compose -f compose.yaml -f compose.cluster.yaml up -d
x-dask: &dask
  image: scanwarden:local
  pull_policy: never
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  healthcheck: { disable: true }
  entrypoint: [dask]

services:
  scanwarden:
    environment:
      SCANWARDEN_CLUSTER__ADDRESS: tls://scheduler:8786
      SCANWARDEN_CLUSTER__CERTIFICATE: /run/cluster.crt
      SCANWARDEN_CLUSTER__KEY: /run/cluster.key
    volumes:
      - &certificate ./secrets/cluster.crt:/run/cluster.crt:ro
      - &key ./secrets/cluster.key:/run/cluster.key:ro

  scheduler:
    <<: *dask
    command: >
      scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /run/cluster.crt --tls-cert /run/cluster.crt --tls-key /run/cluster.key
    volumes: [*certificate, *key]

  worker:
    <<: *dask
    command: >
      worker tls://scheduler:8786 --nthreads 2 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /run/cluster.crt --tls-cert /run/cluster.crt --tls-key /run/cluster.key
    volumes: [*certificate, *key, "scanwarden:/data"]
    deploy: { replicas: 2 }
    depends_on: [scheduler]
