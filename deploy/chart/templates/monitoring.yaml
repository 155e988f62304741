{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: davit
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "davit.labels" "host" | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: davit-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "davit.labels" "host" | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  davit.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
