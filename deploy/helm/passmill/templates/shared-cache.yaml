{{- if and .Values.sharedCache.url (not .Values.sharedCache.existingSecret) }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (print (include "passmill.name" .) "-shared-cache")).data | default dict }}
apiVersion: v1
kind: Secret
{{ include "passmill.metadata" (list . "-shared-cache") }}
data:
  secret: {{ $old.secret | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
