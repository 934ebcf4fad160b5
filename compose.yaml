# A worker and its Postgres. Untested: this file has not been run with a Docker engine.
#
# Beside it, put tarry.yaml, and a .env file with POSTGRES_PASSWORD and the
# variables that tarry.yaml names. Then:
#
#   docker compose up -d
#   docker compose exec worker tarry list
services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: tarry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - data:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the image's first-time set-up already answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tarry]
      interval: 2s
      retries: 30

  worker:
    build: .
    restart: unless-stopped
    # A clean shutdown lets creates in flight finish.
    stop_grace_period: 1m
    depends_on:
      postgres: {condition: service_healthy}
    env_file: .env
    environment:
      TARRY_DATABASE_URL: postgres://tarry@postgres/tarry?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - type: bind
        source: ./tarry.yaml
        target: /etc/tarry/tarry.yaml
        read_only: true
        bind: {create_host_path: false}

volumes:
  data:
