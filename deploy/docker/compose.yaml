# Set USHER_ADMIN_TOKEN and USHER_SECRET, in the environment or in .env, and keep them.
name: usher

services:
  usher:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    environment:
      USHER_REDIS_URL: redis://valkey:6379
      # Backlogs that outgrow the store's memory. Back this volume up together with the store's.
      USHER_SPILL_URL: file:///var/lib/usher/spill
      USHER_SPILL_MB: ${USHER_SPILL_MB:-65536}
      USHER_ADMIN_TOKEN: ${USHER_ADMIN_TOKEN:?make one with openssl rand -hex 24}
      USHER_SECRET: ${USHER_SECRET:?make one with openssl rand -hex 24}
      USHER_METRICS_TOKEN: ${USHER_METRICS_TOKEN:-}
    volumes: ["spill:/var/lib/usher"]
    ports: ["127.0.0.1:9010:9010"]
    networks: [default, store]
    depends_on:
      valkey: { condition: service_healthy }
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    restart: unless-stopped

  valkey:
    image: valkey/valkey:8
    # No snapshots: the append-only file has everything, and one that failed would stop all writes.
    command: >-
      valkey-server --appendonly yes --appendfsync always --save ""
      --maxmemory 1gb --maxmemory-policy noeviction
    volumes: ["store:/data"]
    networks: [store]
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 2s
      start_period: 2m
    restart: unless-stopped

networks:
  store: { internal: true }

volumes:
  # Give it a disk other than the store's, or keep USHER_SPILL_MB 5 GiB below the size of the one they share.
  spill:
  store:
