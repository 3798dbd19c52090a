{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "passmill.metadata" (list . "") }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "passmill.name" . }}}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: passmill_queue_wait_mean_seconds}
        target: {type: AverageValue, averageValue: {{ .Values.autoscaling.queueWait | quote }}}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.autoscaling.cpuPercent }}}
  behavior:
    # A wait grows much faster than the load, so its ratio to the target asks for too many pods.
    scaleUp:
      policies: [{type: Percent, value: 100, periodSeconds: 120}]
    # Builds come in bursts, and a pod takes its disk cache with it.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
