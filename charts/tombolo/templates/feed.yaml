{{- if include "tombolo.fedRoles" . | fromYamlArray }}
{{- $name := printf "%s-feed" (include "tombolo.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tombolo.labels" . | nindent 4 }}
spec:
  selector: {{- include "tombolo.selector" . | nindent 4 }}
    app.kubernetes.io/component: controller
  ports:
    - {name: feed, port: 9902, targetPort: feed}
---
# The controller fills it in. It is made here so that the controller need not be allowed to create Secrets.
apiVersion: v1
kind: Secret
type: tombolo.dev/feed
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tombolo.labels" . | nindent 4 }}
{{- end }}
