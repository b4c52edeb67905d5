# A namespace of its own, with Triton on CPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: masksift
resources: [../../base]
components: [../../components/namespace]
patches:
  - target: {kind: Deployment, name: masksift-triton}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: "4"}
