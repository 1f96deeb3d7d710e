# Prefect, MLflow and an S3 store for one machine. The secrets come from .env; see docs/infra.md.
name: diagtree

x-servers: &servers
  build: {context: .., dockerfile: infra/Dockerfile, target: servers}
  init: true

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY_ID:?set it in infra/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_ACCESS_KEY:?set it in infra/.env}

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: diagtree
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?set it in infra/.env}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      # By TCP, which is off until the databases have been made.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=diagtree]
      interval: 5s
      start_period: 2m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, the volume server and the filer ask for no key, so they stay inside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 2m

  buckets:
    <<: *servers
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        for name in {"dvc", "mlflow"} - {one["Name"] for one in s3.list_buckets()["Buckets"]}:
            s3.create_bucket(Bucket=name)
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
    depends_on:
      s3: {condition: service_healthy}

  mlflow:
    <<: *servers
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=2
      - --allowed-hosts=127.0.0.1:*,localhost:*,mlflow:5000
      - --backend-store-uri=postgresql+psycopg2://diagtree@postgres/mlflow
      - --artifacts-destination=s3://mlflow
    environment:
      <<: *s3-keys
      MLFLOW_S3_ENDPOINT_URL: http://s3:8333
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"  # workers for MLflow's own LLM judges
      PGPASSWORD: *password
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:5000/health')"]
      interval: 10s
      start_period: 3m

  prefect:
    <<: *servers
    restart: unless-stopped
    command: [prefect, server, start, --host=0.0.0.0, --port=4200]
    environment:
      PGPASSWORD: *password
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://diagtree@postgres/prefect
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui  # its default is writable only by root
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/ready')"]
      interval: 10s
      start_period: 3m

configs:
  databases:
    content: |
      CREATE DATABASE mlflow;
      CREATE DATABASE prefect;

volumes:
  postgres:
  s3:
