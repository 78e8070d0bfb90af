# One Redis server, without a replica. To use a managed one, leave this file out of
# kustomization.yaml, and change REDIS_URL in broker.yaml.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sse-broker-redis
spec:
  replicas: 1
  serviceName: sse-broker-redis
  selector:
    matchLabels: {app.kubernetes.io/name: sse-broker-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sse-broker-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: docker.io/library/redis:7
          args: [redis-server, --appendonly, "yes", --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: sse-broker, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: sse-broker-redis
spec:
  selector: {app.kubernetes.io/name: sse-broker-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
