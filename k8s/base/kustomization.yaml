apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - volume.yaml
  - rbac.yaml
  - triton.yaml
  - scaling.yaml
  - network-policy.yaml
images:
  - name: masksift-triton
    newTag: 0.2.0
