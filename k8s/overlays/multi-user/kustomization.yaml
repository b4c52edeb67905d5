# The Kubeflow platform runs pipelines in the namespace of a Profile. Apply profile.yaml first: it makes that namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: masksift
resources: [../../base]
# Istio is injected into a Profile's pods. Its policies would turn away the pipeline's own pods, which have no sidecar.
patches:
  - target: {kind: Deployment, name: masksift-triton}
    patch: |
      - {op: add, path: /spec/template/metadata/labels/sidecar.istio.io~1inject, value: "false"}
