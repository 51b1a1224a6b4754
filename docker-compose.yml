# Optio on one host. docs/deploying.md says how to make the three secrets that this needs.
name: optio

x-optio: &optio
  build: {context: ., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  env_file: [{path: .env, required: false}]
  environment:
    OPTIO_DATABASE_URL: postgresql://optio:${POSTGRES_PASSWORD:?set it in .env}@postgres/optio
    OPTIO_ENCRYPTION_KEY: ${OPTIO_ENCRYPTION_KEY:?set it in .env}
    OPTIO_ADMIN_TOKEN: ${OPTIO_ADMIN_TOKEN:?set it in .env}
    OPTIO_TEMPORAL_ADDRESS: temporal:7233
    OPTIO_TEMPORAL_UI_URL: http://127.0.0.1:8233
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_healthy}

services:
  api:
    <<: *optio
    command: [api]
    ports: ["127.0.0.1:4000:4000"]
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4000/api/health')"]
      interval: 10s

  # Sandboxes are this container's processes, so restarting or recreating it ends them and their agents.
  worker:
    <<: *optio
    command: [worker]
    volumes: ["worker-data:/data", "programs:/cache"]
    cap_drop: [ALL]
    # Bubblewrap needs no capability, but it makes user namespaces, mounts in them, and mounts a new /proc.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: optio
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    shm_size: 256mb # parallel queries outgrow Docker's 64 MB
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=optio]
      interval: 2s
      retries: 60

  # The server and its UI in one process, as `optio up` runs them.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --sqlite-pragma=journal_mode=WAL
      - --sqlite-pragma=synchronous=FULL
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=2000
      - --dynamic-config-value=system.enableActivityEagerExecution=true
      - --dynamic-config-value=history.timerProcessorMaxTimeShift="20ms"
    volumes: ["temporal:/home/temporal"]
    ports: ["127.0.0.1:8233:8233"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 2s
      retries: 60

volumes:
  postgres:
  temporal:
  worker-data:
  programs:
