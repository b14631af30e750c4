apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sbx-mcp
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sbx-mcp}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: http}]
  egress: []
