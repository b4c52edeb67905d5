# Standalone Kubeflow Pipelines runs every pipeline in its own namespace, so the volume and Triton go there too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources: [../../base]
