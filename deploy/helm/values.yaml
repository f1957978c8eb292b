replicas: 2

image:
  # Build it from deploy/docker/Dockerfile, and push it where the cluster can pull it.
  repository: usher
  # The chart's appVersion, if empty.
  tag: ""

# A Secret with USHER_REDIS_URL, USHER_ADMIN_TOKEN and USHER_SECRET, and optionally USHER_METRICS_TOKEN.
existingSecret: ""
# With no existingSecret, the chart makes one of these. It generates none, since an upgrade must not change them.
secrets:
  redisUrl: ""
  adminToken: ""
  secret: ""
  metricsToken: ""

# Any other settings.
env:
  USHER_LOG_FORMAT: json

service:
  type: ClusterIP
  port: 9010

resources:
  requests: { cpu: 500m, memory: 256Mi }
  limits: { memory: 1Gi }
