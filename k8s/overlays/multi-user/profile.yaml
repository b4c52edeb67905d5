apiVersion: kubeflow.org/v1
kind: Profile
metadata:
  name: masksift
spec:
  owner: {kind: User, name: user@example.com}  # the login of whoever submits runs
