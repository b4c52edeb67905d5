# gRPC over TLS, with the certificate in the Secret masksift-triton-tls. HTTP has no TLS, so only probes may use it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: masksift-triton}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/command
        value: [masksift-triton, --grpc-use-ssl=1, --grpc-server-cert=/tls/tls.crt, --grpc-server-key=/tls/tls.key]
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: tls, mountPath: /tls}}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: tls, secret: {secretName: masksift-triton-tls}}}
  - target: {kind: Service, name: masksift-triton}
    patch: |
      - {op: test, path: /spec/ports/0/name, value: http}
      - {op: remove, path: /spec/ports/0}
  - target: {kind: NetworkPolicy, name: masksift-triton}
    patch: |
      - {op: replace, path: /spec/ingress/0/ports, value: [{port: grpc}]}
