# No image is published. Build the Dockerfile, and push it where the cluster can pull it.
image:
  repository: passmill
  tag: "" # The chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Unless autoscaling is on.
replicas: 2

# The daemon takes one worker for each CPU of the limit, and divides the memory so that its worst case fits.
resources:
  requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 12Gi}
  limits: {cpu: "4", memory: 8Gi, ephemeral-storage: 16Gi}

# Flags of passmilld, without their dashes.
settings:
  # The disk cache lives as long as its pod. Keep it below the ephemeral storage.
  cache-size: 10G
  # Time for DNS to forget a pod that is stopping. CoreDNS keeps an answer for up to 30 s.
  drain-delay: 35
  # A stopping pod is given the drain delay, this long, and another 30 s.
  max-job-seconds: 600
  # For nodes without Landlock: namespaces, with podSecurityContext.seccompProfile.type Unconfined,
  # or container, with a runtimeClassName such as gvisor and all tenants in one namespace.
  sandbox: landlock

# CUDA, ROCm or LLVM installations, whose programs run the steps of `passmill cc`. Each is a volume,
# mounted read-only at /toolchains/NAME. `root` is the installation's folder within it.
#   cuda-13:
#     volume: {image: {reference: YOUR_REGISTRY/cuda-devel:13.0}}
#     root: usr/local/cuda-13.0
#   rocm-7:
#     volume: {persistentVolumeClaim: {claimName: rocm-7, readOnly: true}}
# For one that is in the daemon's image, set settings.toolchain.
toolchains: {}

# Each tenant gets a generated token, under the key NAME.token of the Secret RELEASE-tokens.
#   admin: true        may clear the cache and stop a daemon
#   publish: true      may store what it compiled on its own machines, for its whole namespace
#   namespace: NAME    shares cached results with the tenants that name the same one
#   certificate: true  has no token, and shows a certificate of tls.clientCaSecret instead
tenants:
  default: {}
# A Secret of your own, with a token file under the key "tokens". It replaces `tenants`.
existingTokenSecret: ""

tls:
  # A Secret with tls.crt and tls.key, as cert-manager writes. Without it, both are generated.
  existingSecret: ""
  # For the generated certificate: host names beyond the Service's and localhost.
  extraNames: []
  # A Secret whose ca.crt signs the clients' certificates.
  clientCaSecret: ""

# A Redis, a bucket or both, through which the replicas share results.
sharedCache:
  url: "" # redis[s]://[USER@]HOST[:PORT][/DB], s3://BUCKET[/PREFIX], or both with a comma between
  # A Secret with Redis's password under the key "password".
  passwordSecret: ""
  # For rediss://, a Secret with the CA under the key "ca.crt". Without it, the public CAs are trusted.
  caSecret: ""
  s3:
    # A Secret with an AWS credentials file under the key "credentials". A change needs no restart.
    credentialsSecret: ""
    region: ""
    # For a server other than Amazon's, with a Secret as above if its CA is your own.
    endpoint: ""
    caSecret: ""
  # A Secret with the daemons' own secret under the key "secret". Without it, one is generated.
  existingSecret: ""

clusterDomain: cluster.local

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs prometheus-adapter, with the rule in deploy/helm/prometheus-adapter.yaml.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # The mean time that a job waits for a worker, in seconds.
  queueWait: 500m
  # A fleet that just keeps up has no queue. This stops it from shrinking until it has one.
  cpuPercent: 80

# These two need the Prometheus Operator. The labels are those by which your Prometheus selects.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
# For the daemon, and for each sidecar that has none of its own.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Containers that start before the daemon and stop after it. Kubernetes 1.29 or newer.
sidecars: []
extraVolumes: []
# For the daemon. It finds ptxas in a CUDA toolkit at /usr/local/cuda.
extraVolumeMounts: []

runtimeClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
