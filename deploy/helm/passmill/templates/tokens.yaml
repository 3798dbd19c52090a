{{- /* A tenant keeps its token through upgrades. */ -}}
{{- if not .Values.existingTokenSecret }}
{{- if not .Values.tenants }}{{ fail "nobody could compile: name tenants, or an existingTokenSecret" }}{{ end }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (print (include "passmill.name" .) "-tokens")).data | default dict }}
{{- $file := "" }}
apiVersion: v1
kind: Secret
{{ include "passmill.metadata" (list . "-tokens") }}
data:
  {{- range $tenant, $rights := .Values.tenants }}
  {{- $token := "-" }}
  {{- if not $rights.certificate }}
  {{- $token = get $old (print $tenant ".token") | b64dec | default (randAlphaNum 40) }}
  {{ $tenant }}.token: {{ b64enc $token | quote }}
  {{- else if not $.Values.tls.clientCaSecret }}
  {{- fail (print "the certificate of the tenant " $tenant " needs tls.clientCaSecret") }}
  {{- end }}
  {{- $file = print $file $tenant " " $token }}
  {{- if $rights.admin }}{{ $file = print $file " admin" }}{{ end }}
  {{- if $rights.publish }}{{ $file = print $file " publish" }}{{ end }}
  {{- with $rights.namespace }}{{ $file = print $file " namespace=" . }}{{ end }}
  {{- $file = print $file "\n" }}
  {{- end }}
  tokens: {{ b64enc $file | quote }}
{{- end }}
