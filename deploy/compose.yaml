# Two nodes and Redis. docs/guides/containers.md says how to start them.
name: sse-broker

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Containerfile
  environment:
    SIGNING_SECRET: ${SIGNING_SECRET:?set it in deploy/.env}
    REDIS_PASSWORD: ${REDIS_PASSWORD:?set it in deploy/.env}
    REDIS_URL: redis://redis:6379
  configs:
    - source: broker
      target: /etc/sse-broker/broker.json
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Each subscriber's connection takes a descriptor.
  ulimits:
    nofile: 65536
  # This covers liveness.stop_delay, liveness.drain_timeout and the last sync of the history.
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on: [redis]

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:8001:8080"]
    volumes: ["node-1:/var/lib/sse-broker"]
  node-2:
    <<: *node
    ports: ["127.0.0.1:8002:8080"]
    volumes: ["node-2:/var/lib/sse-broker"]
  redis:
    image: docker.io/library/redis:7
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?set it in deploy/.env}"]
    volumes: ["redis:/data"]
    restart: unless-stopped

configs:
  broker:
    file: cluster.json

volumes:
  node-1:
  node-2:
  redis:
