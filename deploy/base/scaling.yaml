apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sbx-mcp
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sbx-mcp}
  minReplicas: 5
  maxReplicas: 50
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 600m}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sbx-mcp
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: sbx-mcp}
