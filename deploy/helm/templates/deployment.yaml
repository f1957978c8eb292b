apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "usher.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "usher.labels" . | nindent 8 }}
      annotations:
        checksum/secrets: {{ toJson .Values.secrets | sha256sum }}
    spec:
      automountServiceAccountToken: false
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      {{- with .Values.spill.existingClaim }}
      volumes:
        - { name: spill, persistentVolumeClaim: { claimName: {{ . | quote }} } }
      {{- end }}
      # A Service named usher would add USHER_PORT and the like, which the server refuses as misspelt settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: usher
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          ports:
            - { name: http, containerPort: 9010 }
          envFrom:
            - secretRef:
                name: {{ .Values.existingSecret | default .Release.Name }}
          env:
            # Named, so that a Secret without it stops the pod. An embedded store would vanish with it.
            - name: USHER_REDIS_URL
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.existingSecret | default .Release.Name }}
                  key: USHER_REDIS_URL
            {{- with .Values.spill }}
            {{- if and .url .existingClaim }}{{ fail "set spill.url or spill.existingClaim, not both" }}{{ end }}
            {{- if or .url .existingClaim }}
            - { name: USHER_SPILL_URL, value: {{ .url | default "file:///spill" | quote }} }
            - { name: USHER_SPILL_MB, value: {{ int64 .megabytes | quote }} }
            {{- end }}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - { name: {{ $name | quote }}, value: {{ $value | quote }} }
            {{- end }}
          # A pod joins the Service once it has written to the store, and then stays. All pods share the
          # store, so its outage would take them all out, and SQS consumers would lose their empty replies.
          startupProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          lifecycle:
            # Keeps listening until the Service has stopped sending here.
            preStop:
              exec: { command: [sleep, "5"] }
          {{- if .Values.spill.existingClaim }}
          volumeMounts:
            - { name: spill, mountPath: /spill }
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
