{{- /* The authority outlives upgrades. The certificate does too, until its names change. */ -}}
{{- if not .Values.tls.existingSecret }}
{{- $name := include "passmill.name" . }}
{{- $host := print $name "." .Release.Namespace }}
{{- $names := list $name $host (print $host ".svc") (print $host ".svc." .Values.clusterDomain) "localhost" }}
{{- $names = concat $names .Values.tls.extraNames }}

{{- $authority := dict }}
{{- with (lookup "v1" "Secret" .Release.Namespace (print $name "-authority")).data }}
{{- $authority = buildCustomCert (index . "tls.crt") (index . "tls.key") }}
{{- else }}
{{- $authority = genCA "passmill authority" 3650 }}
{{- end }}

{{- $data := dict "ca.crt" (b64enc $authority.Cert) "names" (join "\n" $names | b64enc) }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (print $name "-tls")).data | default dict }}
{{- if deepEqual (pick $old "ca.crt" "names") $data }}
{{- $data = $old }}
{{- else }}
{{- $issued := genSignedCert $name (list "127.0.0.1") $names 3650 $authority }}
{{- $data = merge $data (dict "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key)) }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "passmill.metadata" (list . "-authority") }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $authority.Cert }}
  tls.key: {{ b64enc $authority.Key }}
---
apiVersion: v1
kind: Secret
{{ include "passmill.metadata" (list . "-tls") }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
