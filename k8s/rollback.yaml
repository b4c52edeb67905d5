# kubectl -n NAMESPACE create -f k8s/rollback.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: masksift-rollback-
spec:
  backoffLimit: 0  # a second attempt would go back a second version
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {sidecar.istio.io/inject: "false"}  # a sidecar would keep the Job from finishing
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rollback
          image: masksift:0.2.0
          command: [masksift, rollback, /masksift]
          envFrom: [{secretRef: {name: masksift-s3, optional: true}}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: masksift, mountPath: /masksift}]
      volumes:
        - name: masksift
          persistentVolumeClaim: {claimName: masksift}
