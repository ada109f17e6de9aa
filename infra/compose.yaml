# One host: MLflow on PostgreSQL, the service, and `docker compose run --rm retrain` for cron.
# The passwords come from a .env file in this directory; docs/cluster.md shows how to create it.
name: oncolatent

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  postgres:
    <<: *confined
    image: docker.io/library/postgres:17
    user: "999:999"
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${PGPASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    tmpfs: [/tmp, "/var/run/postgresql:uid=999,gid=999"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 5s
      retries: 30

  mlflow:
    <<: *confined
    image: ${REGISTRY:-localhost}/oncolatent-mlflow:${TAG:-0.2.0}
    command: [python3, /opt/mlflow_server.py, --host, 0.0.0.0]
    environment:
      PGHOST: postgres
      PGPASSWORD: ${PGPASSWORD:?}
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?}
      PIPELINE_PASSWORD: ${PIPELINE_PASSWORD:?}
      SERVICE_PASSWORD: ${SERVICE_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?}
      MLFLOW_ARTIFACTS_DESTINATION: /data
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:*,localhost:*,127.0.0.1:*
    volumes: ["artifacts:/data", /tmp]
    networks: [default, database]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:5000/health')"]
      interval: 10s
      retries: 30

  service:
    <<: *confined
    image: ${REGISTRY:-localhost}/oncolatent-serving:${TAG:-0.2.0}
    command: [bentoml, serve, "service:Oncolatent", --host, 0.0.0.0]
    environment:
      ONCOLATENT_TOKEN: ${ONCOLATENT_TOKEN:?}
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: service
      MLFLOW_TRACKING_PASSWORD: ${SERVICE_PASSWORD:?}
    volumes: [/tmp]
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      mlflow: {condition: service_healthy}

  retrain:
    <<: *confined
    restart: "no"
    profiles: [retrain]
    image: ${REGISTRY:-localhost}/oncolatent-cpu:${TAG:-0.2.0}
    entrypoint: [oncolatent, retrain]
    environment:
      ONCOLATENT_WORKSPACE: /data
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: pipeline
      MLFLOW_TRACKING_PASSWORD: ${PIPELINE_PASSWORD:?}
    volumes: ["workspace:/data", /tmp]
    depends_on:
      mlflow: {condition: service_healthy}

networks:
  database: {internal: true}

volumes:
  artifacts:
  database:
  workspace:
