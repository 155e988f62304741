{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: davit-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "davit.labels" "agent" | nindent 4 }}
spec:
  # No surge: one agent at a time holds a node's journal.
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ toJson $agent.maxUnavailable }}}
  selector:
    matchLabels: {{- include "davit.labels" "agent" | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "davit.labels" "agent" | fromYaml) $agent.podLabels | toYaml | nindent 8 }}
      {{- with $agent.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: davit-agent
      {{- include "davit.podSettings" (dict "Values" (set (deepCopy $agent) "imagePullSecrets" .Values.imagePullSecrets)) | nindent 6 }}
      containers:
        - name: agent
          {{- include "davit.restrictedContainer" . | nindent 10 }}
          args:
            - agent
            - --namespace={{ .Release.Namespace }}
            - --daemon-set=davit-agent
            - --admin={{ .Values.listenAddress }}:8080
            - --cgroup-mount=/host/cgroup
            - --state-dir=/host/state
            - --cache-dir=/var/cache/davit
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- include "davit.modulesArgs" . }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: DAVIT_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Otherwise it starts a thread for each core of the node.
            - {name: TOKIO_WORKER_THREADS, value: "2"}
            # Huge pages would more than double its heap.
            - {name: MIMALLOC_ALLOW_THP, value: "0"}
            # It works in short bursts, and gives their memory back at once.
            - {name: MIMALLOC_PURGE_DELAY, value: "0"}
            {{- range $agent.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup}
            - {name: state, mountPath: /host/state}
            - {name: cache, mountPath: /var/cache/davit}
            - {name: tmp, mountPath: /tmp}
            {{- include "davit.modulesMount" . }}
            {{- range $agent.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: cgroup, hostPath: {path: {{ quote $agent.cgroupMount }}, type: Directory}}
        - {name: state, hostPath: {path: {{ quote $agent.stateDir }}, type: DirectoryOrCreate}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- include "davit.modulesVolume" . }}
        {{- range $agent.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
# Through this, Prometheus finds the agents, and the host collects what they would have done in Monitor mode.
apiVersion: v1
kind: Service
metadata:
  name: davit-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "davit.labels" "agent" | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "davit.labels" "agent" | nindent 4 }}
  ports:
    - {name: admin, port: 8080, targetPort: admin}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: davit-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "davit.labels" "agent" | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "davit.labels" "agent" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: admin}]
      from:
        - podSelector:
            matchLabels: {{- include "davit.labels" "host" | nindent 14 }}
        {{- range .Values.networkPolicy.metricsFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: davit-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "davit.labels" "agent" | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "davit.labels" "agent" | nindent 6 }}
  endpoints:
    - {port: admin, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
{{- end }}
