# A StatefulSet gives each node its own volume, so a replaced pod reads from Redis only what it missed.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sse-broker
spec:
  replicas: 2
  serviceName: sse-broker-nodes
  selector:
    matchLabels: {app.kubernetes.io/name: sse-broker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sse-broker}
    spec:
      # This covers liveness.stop_delay, liveness.drain_timeout and the last sync of the history.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sse-broker}
      containers:
        - name: sse-broker
          image: sse-broker
          # Without a CPU limit, "auto" would start a worker for each core of the machine.
          args: [--set, workers=2]
          env:
            - name: REDIS_URL
              value: redis://sse-broker-redis:6379
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: sse-broker, key: REDIS_PASSWORD}
            - name: SIGNING_SECRET
              valueFrom:
                secretKeyRef: {name: sse-broker, key: SIGNING_SECRET}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          # A start that must rebuild the topic index reads the whole history.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 150
          # On the admin port the master answers, and it replaces a hung worker by itself.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/sse-broker}
            - {name: config, mountPath: /etc/sse-broker, readOnly: true}
      volumes:
        - name: config
          configMap: {name: sse-broker}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
# Point an Ingress or a Gateway at this Service. It leaves out the admin port.
apiVersion: v1
kind: Service
metadata:
  name: sse-broker
spec:
  selector: {app.kubernetes.io/name: sse-broker}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# This gives each pod a name, and Prometheus a list of the nodes.
apiVersion: v1
kind: Service
metadata:
  name: sse-broker-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: sse-broker}
  ports:
    - {name: admin, port: 8081, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sse-broker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: sse-broker}
