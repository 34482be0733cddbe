# Postgres with the demo's data, and a search against it. From this folder:
#   docker compose up --build --attach search search
#   docker compose cp search:/work/run .
#   docker compose down --volumes
name: sqlfeat

x-sqlfeat: &sqlfeat
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    PGPASSWORD: demo
  volumes:
    - work:/work

services:
  postgres:
    # No port is published, so only the other two services can reach it.
    image: postgres:17
    shm_size: 1gb
    environment:
      POSTGRES_DB: flights
      POSTGRES_PASSWORD: demo
    healthcheck:
      # Over TCP: the server that sets the database up listens on a socket only, and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30

  load:
    <<: *sqlfeat
    entrypoint: [python, /opt/load_demo.py]
    command: ["postgresql://postgres@postgres/flights"]
    depends_on:
      postgres:
        condition: service_healthy

  search:
    <<: *sqlfeat
    command: [search, "postgresql://postgres@postgres/flights", --task, late.toml, --out, run, --budget, "120"]
    depends_on:
      load:
        condition: service_completed_successfully

  # Empty servers, to try sqlfeat on: docker compose --profile mysql up
  mysql:
    image: mysql:9
    profiles: [mysql]
    environment: {MYSQL_DATABASE: demo, MYSQL_USER: demo, MYSQL_PASSWORD: demo, MYSQL_RANDOM_ROOT_PASSWORD: "yes"}
    ports: ["127.0.0.1:3306:3306"]

  mariadb:
    image: mariadb:10.11
    profiles: [mariadb]
    environment: {MARIADB_DATABASE: demo, MARIADB_USER: demo, MARIADB_PASSWORD: demo, MARIADB_RANDOM_ROOT_PASSWORD: "yes"}
    ports: ["127.0.0.1:3307:3306"]

  clickhouse:
    image: clickhouse/clickhouse-server
    profiles: [clickhouse]
    environment: {CLICKHOUSE_DB: demo, CLICKHOUSE_USER: demo, CLICKHOUSE_PASSWORD: demo}
    ports: ["127.0.0.1:8123:8123"]

volumes:
  work:
