# Runs use this account. The kubelet hands the steps their credentials, so it may not read those Secrets.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: masksift-pipeline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: masksift-pipeline
rules:
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [create, get, delete]
  # Argo's executor reports each step's result.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  # Kubeflow's driver and launcher look up their pod, their settings and the artifact store's key.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher, metadata-grpc-configmap]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: masksift-pipeline
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: masksift-pipeline}
subjects:
  - {kind: ServiceAccount, name: masksift-pipeline}
