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
