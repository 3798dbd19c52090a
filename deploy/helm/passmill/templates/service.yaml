apiVersion: v1
kind: Service
{{ include "passmill.metadata" (list . "") }}
spec:
  # Headless: DNS gives every ready pod, and the clients take turns among them.
  clusterIP: None
  selector:
    {{- include "passmill.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7455, targetPort: grpc}
    - {name: metrics, port: 9455, targetPort: metrics}
