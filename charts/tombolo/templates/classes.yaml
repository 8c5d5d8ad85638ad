{{- if include "tombolo.hasGatewayClass" . }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gatewayClass.name | quote }}
  labels: {{- include "tombolo.labels" . | nindent 4 }}
spec:
  controllerName: {{ first .Values.controllerNames | quote }}
  {{- with include "tombolo.parameters" (list . .Values.gatewayClass) }}
  parametersRef: {group: "", kind: ConfigMap, namespace: {{ $.Release.Namespace | quote }}, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- if and .Values.controller.enabled .Values.ingressClass.create .Values.rbac.clusterRoles }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .Values.ingressClass.name | quote }}
  labels: {{- include "tombolo.labels" . | nindent 4 }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: {{ .Values.ingressClass.default | quote }}
    {{- with .Values.ingressClass.defaultCertificate }}
    tombolo.dev/default-certificate: {{ quote . }}
    {{- end }}
spec:
  controller: {{ first .Values.controllerNames | quote }}
  {{- with include "tombolo.parameters" (list . .Values.ingressClass) }}
  parameters: {kind: ConfigMap, scope: Namespace, namespace: {{ $.Release.Namespace | quote }}, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- with .Values.service }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tombolo.name" $ }}-service
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "tombolo.labels" $ | nindent 4 }}
data:
  {{- range $key, $value := . }}
  {{- if eq $key "annotations" }}
  serviceAnnotations: |
    {{- range $name, $text := $value }}
    {{ $name }}: {{ $text }}
    {{- end }}
  {{- else }}
  {{ ternary "serviceType" $key (eq $key "type") }}: {{ join ", " $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
