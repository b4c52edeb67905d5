# The pipeline keeps data, caches and checkpoints here, and deploys to it. Triton serves from it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: masksift
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
