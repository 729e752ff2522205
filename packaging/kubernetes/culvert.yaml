# Three replicas behind the Service "culvert", in front of the pods that are labelled app: backend.
# Set the image, that label and the ports, then: kubectl apply -f culvert.yaml

apiVersion: v1
kind: ConfigMap
metadata:
  name: culvert
data:
  culvert.yaml: |
    reload: auto
    metrics: ":9390"
    log: {format: json}
    shutdown:
      delay: 10s    # nodes go on sending clients until they learn that the pod is leaving
      timeout: 30s  # with the delay, less than terminationGracePeriodSeconds

    listeners:
      proxy:
        listen: ":7000"
        to: backend

    pools:
      backend:
        servers: [culvert-backend:7000]  # the headless Service, in the pod's own namespace
        balance: least_connections
        check: true
---
# Its name resolves to each pod that is ready.
apiVersion: v1
kind: Service
metadata:
  name: culvert-backend
spec:
  clusterIP: None
  selector:
    app: backend
  ports:
    - {name: tcp, port: 7000}
---
apiVersion: v1
kind: Service
metadata:
  name: culvert
spec:
  selector:
    app.kubernetes.io/name: culvert
  ports:
    - {name: proxy, port: 7000, targetPort: proxy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: culvert
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: culvert
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: culvert
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: culvert
  template:
    metadata:
      labels:
        app.kubernetes.io/name: culvert
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: culvert
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: culvert
      containers:
        - name: culvert
          image: localhost/culvert:latest # where you pushed it
          imagePullPolicy: IfNotPresent
          ports:
            - {name: proxy, containerPort: 7000}
            - {name: metrics, containerPort: 9390}
          # A new replica gets no clients, and replaces no old one, until the pool has a server.
          startupProbe:
            httpGet: {path: /ready/backend, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          # After that the pool is left out: without servers, every replica would fail at once.
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /ready, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted with subPath never changes.
            - {name: settings, mountPath: /etc/culvert, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: culvert}
