{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "passmill.metadata" (list . "" .Values.serviceMonitor.labels) }}
spec:
  # The dashboard and the alerts look for job="passmill".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "passmill.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $own := printf `job="passmill", namespace="%s", service="%s"` .Release.Namespace (include "passmill.name" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "passmill.metadata" (list . "" .Values.alerts.labels) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="passmill"` $own | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "passmill.metadata" (list . "-dashboard" .Values.dashboard.labels) }}
data:
  passmill.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
