{{- if include "tombolo.hasPeers" . }}
{{- $settings := dig "service" dict .Values.peers }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tombolo.name" . }}-peers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tombolo.labels" . | nindent 4 }}
  {{- with $settings.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "tombolo.serviceSettings" $settings | nindent 2 }}
  selector: {{- include "tombolo.selector" . | nindent 4 }}
    app.kubernetes.io/component: proxy
  ports:
    - name: peers
      port: {{ dig "port" 15443 .Values.peers }}
      targetPort: peers
      {{- with $settings.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
