{{- $name := include "passmill.name" . -}}
{{- $shared := .Values.sharedCache -}}
{{- if regexMatch "(^|,) *[a-z]+://[^@]*:[^@]*@" $shared.url }}
{{- fail "sharedCache.url would show its password to whoever can list pods: use sharedCache.passwordSecret" }}
{{- end }}
{{- $s3 := $shared.s3 | default dict }}
{{- if and (contains "s3://" $shared.url) (not $s3.credentialsSecret) }}
{{- fail "a bucket needs sharedCache.s3.credentialsSecret: the daemon asks no metadata address" }}
{{- end -}}
{{- if and (eq (toString .Values.settings.sandbox) "namespaces") (eq (dig "seccompProfile" "type" "" .Values.podSecurityContext) "RuntimeDefault") }}
{{- fail "the runtime's seccomp profile forbids settings.sandbox=namespaces: set podSecurityContext.seccompProfile.type to Unconfined, or to Localhost with a profile that allows unshare, mount, umount2 and pivot_root" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "passmill.metadata" (list . "") }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "passmill.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "passmill.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      # They would be PASSMILL_* variables, which the daemon reads as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add (index .Values.settings "drain-delay") (index .Values.settings "max-job-seconds") 30 }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "passmill.selector" . | nindent 14 }}
      {{- with .Values.sidecars }}
      initContainers:
        {{- range . }}
        - {{ merge (dict "restartPolicy" "Always" "securityContext" (.securityContext | default $.Values.securityContext)) (omit . "securityContext") | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: passmilld
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --listen=0.0.0.0:7455
            - --metrics-listen=0.0.0.0:9455
            - --cache-dir=/var/cache/passmill
            - --tls-cert=/etc/passmill/tls.crt
            - --tls-key=/etc/passmill/tls.key
            - --token-file=/etc/passmill/tokens
            {{- if .Values.tls.clientCaSecret }}
            - --tls-ca=/etc/passmill/client-ca.crt
            {{- end }}
            {{- if $shared.url }}
            - {{ print "--shared-cache=" $shared.url | quote }}
            - --shared-cache-secret-file=/etc/passmill/shared-cache-secret
            {{- if $shared.passwordSecret }}
            - --shared-cache-password-file=/etc/passmill/redis-password
            {{- end }}
            {{- if $shared.caSecret }}
            - --shared-cache-ca-file=/etc/passmill/redis-ca.crt
            {{- end }}
            {{- end }}
            {{- range $key, $toolchain := .Values.toolchains }}
            - {{ print "--toolchain=" (print "/toolchains/" $key "/" ($toolchain.root | default "") | clean) | quote }}
            {{- end }}
            {{- range $flag, $value := .Values.settings }}
            {{- /* toJson, since a large number would otherwise get an exponent. */}}
            - {{ print "--" $flag "=" (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
            {{- end }}
          {{- if $s3.credentialsSecret }}
          env:
            - {name: AWS_SHARED_CREDENTIALS_FILE, value: /etc/passmill/aws-credentials}
            - {name: AWS_REGION, value: {{ $s3.region | default "" | quote }}}
            - {name: AWS_ENDPOINT_URL_S3, value: {{ $s3.endpoint | default "" | quote }}}
            {{- if $s3.caSecret }}
            - {name: AWS_CA_BUNDLE, value: /etc/passmill/s3-ca.crt}
            {{- end }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 7455}
            - {name: metrics, containerPort: 9455}
          # The kubelet's gRPC probe cannot speak TLS.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            # The whole folder: files mounted one by one would not follow their Secrets.
            - {name: secrets, mountPath: /etc/passmill, readOnly: true}
            - {name: cache, mountPath: /var/cache/passmill}
            - {name: scratch, mountPath: /tmp}
            {{- range $key, $_ := .Values.toolchains }}
            - {name: toolchain-{{ $key }}, mountPath: /toolchains/{{ $key }}, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret:
                  name: {{ .Values.tls.existingSecret | default (print $name "-tls") }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              - secret:
                  name: {{ .Values.existingTokenSecret | default (print $name "-tokens") }}
                  items: [{key: tokens, path: tokens}]
              {{- with .Values.tls.clientCaSecret }}
              - secret:
                  name: {{ . }}
                  items: [{key: ca.crt, path: client-ca.crt}]
              {{- end }}
              {{- if $shared.url }}
              - secret:
                  name: {{ $shared.existingSecret | default (print $name "-shared-cache") }}
                  items: [{key: secret, path: shared-cache-secret}]
              {{- with $shared.passwordSecret }}
              - secret:
                  name: {{ . }}
                  items: [{key: password, path: redis-password}]
              {{- end }}
              {{- with $shared.caSecret }}
              - secret:
                  name: {{ . }}
                  items: [{key: ca.crt, path: redis-ca.crt}]
              {{- end }}
              {{- with $s3.credentialsSecret }}
              - secret:
                  name: {{ . }}
                  items: [{key: credentials, path: aws-credentials}]
              {{- end }}
              {{- with $s3.caSecret }}
              - secret:
                  name: {{ . }}
                  items: [{key: ca.crt, path: s3-ca.crt}]
              {{- end }}
              {{- end }}
        - {name: cache, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        {{- range $key, $toolchain := .Values.toolchains }}
        - {{ merge (dict "name" (print "toolchain-" $key)) $toolchain.volume | toJson }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
