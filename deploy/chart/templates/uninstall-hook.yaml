{{- if .Values.uninstall.hook }}
{{- /* Helm deletes the host's rights before the Plugins, too early for it to clean up after them. */}}
apiVersion: batch/v1
kind: Job
metadata:
  name: davit-uninstall
  namespace: {{ .Release.Namespace }}
  labels: {{- include "davit.labels" "uninstall" | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- merge (include "davit.labels" "uninstall" | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: davit-uninstall
      restartPolicy: Never
      {{- include "davit.podSettings" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "davit.restrictedContainer" . | nindent 10 }}
          args:
            - uninstall
            - --hook-in={{ .Release.Namespace }}
            {{- if .Values.uninstall.keepPlugins }}
            - --keep-plugins
            {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit-uninstall
  namespace: {{ .Release.Namespace }}
  labels: {{- include "davit.labels" "uninstall" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-uninstall
  labels: {{- include "davit.labels" "uninstall" | nindent 4 }}
rules:
  - apiGroups: [davit.dev]
    resources: [plugins]
    verbs: [list, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [davit]
    verbs: [get, patch]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [davit-agent]
    verbs: [get, delete]
  {{- if .Values.agent.enabled }}
  # To withdraw the resources of agents that could not do it themselves.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
{{- /* With the plugins' own rights, it can remove their finalizers. */}}
{{- range $binding, $role := dict "davit-uninstall" "davit-uninstall" "davit-uninstall-plugins" "davit" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $binding }}
  labels: {{- include "davit.labels" "uninstall" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: davit-uninstall, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
