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

# Where backlogs go when they outgrow the store's memory. With neither url nor existingClaim, they are limited by it.
spill:
  # s3://bucket/path, gs://bucket/path or az://container/path. Put credentials such as AWS_ACCESS_KEY_ID in the
  # existingSecret, or name a serviceAccountName that has a cloud identity.
  url: ""
  # Or a ReadWriteMany PersistentVolumeClaim.
  existingClaim: ""
  megabytes: 65536

serviceAccountName: ""

# Any other settings.
env:
  USHER_LOG_FORMAT: json

service:
  type: ClusterIP
  port: 9010

resources:
  requests: { cpu: 500m, memory: 256Mi }
  limits: { memory: 1Gi }
