# Triton reads the copy that `deploy.s3` keeps, and not the volume. Its address is in the Secret masksift-triton-s3.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: masksift-triton}
    patch: |
      - {op: test, path: /spec/template/spec/volumes/0/name, value: models}
      - {op: remove, path: /spec/template/spec/volumes/0}
      - {op: replace, path: /spec/template/spec/initContainers/0/command, value: [masksift-await-repository]}
      - op: replace
        path: /spec/template/spec/initContainers/0/volumeMounts
        value: [{name: scratch, mountPath: /tmp}]
      - op: add
        path: /spec/template/spec/initContainers/0/envFrom
        value: [{secretRef: {name: masksift-triton-s3}}]
      - {op: remove, path: /spec/template/spec/containers/0/volumeMounts/0}
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{secretRef: {name: masksift-triton-s3}}]
  - target: {kind: NetworkPolicy, name: masksift-triton}
    patch: |
      - op: add
        path: /spec/egress
        value:
          - to: [{namespaceSelector: {}}]  # a store in the cluster, on whatever port
          - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 80}, {port: 443}, {port: 8333}, {port: 9000}]
