{{/* Names are fixed: a cluster has one Davit, and the host protects what is called davit or davit-*. */}}

{{/* Takes the component's name. */}}
{{- define "davit.labels" -}}
app.kubernetes.io/name: davit
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "davit.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{- define "davit.restrictedContainer" -}}
image: {{ include "davit.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The pod settings that the host and its uninstall hook share. */}}
{{- define "davit.podSettings" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- end }}
