{{- if .Values.dns.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tombolo.name" . }}-dns
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tombolo.labels" . | nindent 4 }}
spec:
  {{- with .Values.dns.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "tombolo.selector" . | nindent 4 }}
    app.kubernetes.io/component: dns
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
{{- end }}
{{- if and .Values.dns.enabled .Values.dns.expose }}
{{- $settings := .Values.dns.service | default dict }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tombolo.name" . }}-dns-public
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tombolo.labels" . | nindent 4 }}
  {{- with $settings.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "tombolo.serviceSettings" $settings | nindent 2 }}
  selector: {{- include "tombolo.selector" . | nindent 4 }}
    app.kubernetes.io/component: dns
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
{{- end }}
