# passmill with Redis, Prometheus and Grafana, on one machine. See docs/deploying.md.
#
#   ACCEPT_CUDA_EULA=yes docker compose up --detach
name: passmill

x-build: &build
  context: ../..
  args:
    ACCEPT_CUDA_EULA: ${ACCEPT_CUDA_EULA:-no}
    CUDA_VERSIONS: ${CUDA_VERSIONS:-}
    TOOLCHAIN_PACKAGES: ${TOOLCHAIN_PACKAGES:-}

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

services:
  # Runs first, and makes the secrets that are missing.
  secrets:
    <<: *confined
    restart: "no"
    build: *build
    user: "0:0" # The owner of a new volume.
    network_mode: none
    healthcheck: {disable: true}
    entrypoint: [bash, /usr/local/bin/secrets, /secrets]
    environment:
      SERVER_NAMES: ${SERVER_NAMES:-}
    volumes:
      - ./secrets:/usr/local/bin/secrets:ro
      - authority:/secrets/authority
      - passmill-secrets:/secrets/passmill
      - redis-secrets:/secrets/redis
      - grafana-secrets:/secrets/grafana

  passmill:
    <<: *confined
    build: *build
    command:
      - --tls-cert=/etc/passmill/tls.crt
      - --tls-key=/etc/passmill/tls.key
      - --token-file=/etc/passmill/tokens
      - --shared-cache=redis://redis:6379
      - --shared-cache-password-file=/etc/passmill/redis-password
      - --shared-cache-secret-file=/etc/passmill/shared-cache-secret
    environment:
      PASSMILL_TOOLCHAIN: ${TOOLCHAINS:-}
    ports:
      - ${SERVER_ADDRESS:-127.0.0.1}:7455:7455
      - 127.0.0.1:9455:9455
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    volumes:
      - passmill-secrets:/etc/passmill:ro
      - cache:/var/cache/passmill
      - ${TOOLCHAIN_FOLDER:-toolchains}:/toolchains:ro
    # The longest job may take 10 minutes.
    stop_grace_period: 11m
    depends_on:
      <<: *after-secrets
      redis: {condition: service_started}

  redis:
    <<: *confined
    image: redis:7
    user: redis
    command:
      - redis-server
      - /etc/redis/password.conf
      - --maxmemory
      - ${REDIS_MEMORY:-2gb}
      - --maxmemory-policy
      - allkeys-lru
      - --save
      - ""
    read_only: true
    volumes:
      - redis-secrets:/etc/redis:ro
    depends_on: *after-secrets

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/passmill/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /etc/grafana-secrets/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/passmill.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/passmill.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/passmill.yaml:ro
      - ../helm/passmill/files/dashboard.json:/etc/dashboards/passmill.json:ro
      - grafana-secrets:/etc/grafana-secrets:ro
      - grafana:/var/lib/grafana
    depends_on: *after-secrets

volumes:
  authority:
  cache:
  grafana:
  grafana-secrets:
  passmill-secrets:
  prometheus:
  redis-secrets:
  toolchains:
