{{- if not .Values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "usher.labels" . | nindent 4 }}
stringData:
  {{- with .Values.secrets }}
  USHER_REDIS_URL: {{ required "set existingSecret, or secrets.redisUrl" .redisUrl | quote }}
  USHER_ADMIN_TOKEN: {{ required "set existingSecret, or secrets.adminToken" .adminToken | quote }}
  USHER_SECRET: {{ required "set existingSecret, or secrets.secret" .secret | quote }}
  USHER_METRICS_TOKEN: {{ .metricsToken | quote }}
  {{- end }}
{{- end }}
