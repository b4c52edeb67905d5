apiVersion: apps/v1
kind: Deployment
metadata:
  name: masksift-triton
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: masksift-triton
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      # The kubelet would create a missing subPath as root, and the pipeline could then not deploy to it.
      initContainers:
        - name: repository
          image: masksift-triton
          command: [mkdir, -p, /masksift/model_repository]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: models, mountPath: /masksift}]
      containers:
        - name: triton
          image: masksift-triton
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
          # The server's own readiness stays false after a refused version, even while the old one serves.
          readinessProbe:
            httpGet: {path: /v2/models/segment/ready, port: http}
          # A stopping Triton refuses requests on open connections. By then all have reached their age, and moved.
          lifecycle:
            preStop:
              exec: {command: [sleep, "20"]}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext: *restricted
          volumeMounts:
            - {name: models, mountPath: /models, subPath: model_repository, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: masksift}
        # The Python backend passes tensors through shared memory, and the default 64 MB is too little.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: masksift-triton
spec:
  selector:
    app.kubernetes.io/name: masksift-triton
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
---
# Its name resolves to every ready pod, so that deploy can ask each of them.
apiVersion: v1
kind: Service
metadata:
  name: masksift-triton-replicas
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: masksift-triton
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
