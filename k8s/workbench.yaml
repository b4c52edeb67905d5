# kubectl -n NAMESPACE apply -f k8s/workbench.yaml
# A pod with masksift and the volume, in which /masksift is the folder of the latest run. Delete it when you are done.
apiVersion: v1
kind: Pod
metadata:
  name: masksift-workbench
  labels: {sidecar.istio.io/inject: "false"}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: workbench
      image: masksift:0.2.0
      command: [sleep, 1d]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: masksift, mountPath: /masksift}]
  volumes:
    - name: masksift
      persistentVolumeClaim: {claimName: masksift}
