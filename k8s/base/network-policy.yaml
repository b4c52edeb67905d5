# Triton has no authentication of its own, and needs to reach nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: masksift-triton
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: masksift-triton
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {masksift-client: "true"}
      ports: [{port: grpc}, {port: http}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
