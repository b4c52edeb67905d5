# A namespace of its own, with Triton on GPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: masksift
resources: [../../base]
components: [../../components/namespace, ../../components/gpu]
