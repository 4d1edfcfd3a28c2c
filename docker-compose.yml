# PostgreSQL, Redis and the three roles apart. Settings go in `.env`; with no Stripe key, the sandbox is used.
# `docker compose logs api` shows the first API key or, on a live ledger, names its file.
# Add workers with `docker compose up --scale worker=3`.

x-onceledger: &onceledger
  build: .
  env_file:
    - path: .env
      required: false
  environment:
    ONCELEDGER_DATABASE_URL: postgresql://onceledger@postgres/onceledger
    # Not in the URL, where characters such as @ and / would have to be escaped.
    PGPASSWORD: ${POSTGRES_PASSWORD:-onceledger}
    ONCELEDGER_BROKER_URL: redis://redis
    ONCELEDGER_DATA_DIR: /data
  volumes:
    - sandbox:/data
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started
  restart: unless-stopped
  # Long enough to finish the provider calls in flight.
  stop_grace_period: 70s

services:
  api:
    <<: *onceledger
    command: serve --only api --host 0.0.0.0
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001 # the guard, if it is on
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s

  worker:
    <<: *onceledger
    command: serve --only worker

  projector:
    <<: *onceledger
    command: serve --only projector

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: onceledger
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-onceledger}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, onceledger]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    # Messages are only hints, so there is nothing worth saving.
    command: [redis-server, --save, ""]
    restart: unless-stopped

volumes:
  postgres:
  sandbox:
