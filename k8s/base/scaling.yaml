# Images are decoded on the CPU, so its use follows the load on GPU nodes too.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: masksift-triton
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: masksift-triton}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: masksift-triton
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # before the first deployment no pod is ready
  selector:
    matchLabels:
      app.kubernetes.io/name: masksift-triton
