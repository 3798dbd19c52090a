{{- define "passmill.name" -}}
{{- $name := contains "passmill" .Release.Name | ternary .Release.Name (print .Release.Name "-passmill") -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "passmill.selector" -}}
app.kubernetes.io/name: passmill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "passmill.labels" -}}
{{ include "passmill.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* An object's metadata. Takes the root, what follows the name, and further labels. */}}
{{- define "passmill.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "passmill.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "passmill.labels" $root | nindent 4 }}
    {{- range slice . 2 }}{{ with . }}{{ toYaml . | nindent 4 }}{{ end }}{{ end }}
{{- end -}}
