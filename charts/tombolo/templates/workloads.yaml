{{- range $role := include "tombolo.roles" . | fromYamlArray }}
{{- $name := printf "%s-%s" (include "tombolo.name" $) $role }}
{{- $pods := deepCopy $.Values.pods }}
{{- range $key, $value := index $.Values $role }}
{{- $_ := set $pods $key $value }}
{{- end }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "tombolo.selector" $) $role }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "tombolo.labels" $) $role }}
{{- $lag := ternary (dig "loadBalancerSeconds" 30 $.Values.shutdown) 0 (eq $role "proxy") | int }}
{{- if and (eq $role "controller") $.Values.kong.tokenSecret }}
{{- $_ := set $pods "volumes" (append $pods.volumes (dict "name" "kong-token" "secret" (dict "secretName" $.Values.kong.tokenSecret))) }}
{{- $_ := set $pods "volumeMounts" (append $pods.volumeMounts (dict "name" "kong-token" "mountPath" "/etc/tombolo/kong" "readOnly" true)) }}
{{- end }}
{{- $fed := include "tombolo.fedRoles" $ | fromYamlArray }}
{{- if has $role $fed }}
{{- $token := dict "serviceAccountToken" (dict "audience" "tombolo.dev/feed" "path" "token" "expirationSeconds" 3600) }}
{{- $authority := dict "configMap" (dict "name" (printf "%s-feed" (include "tombolo.name" $))) }}
{{- $credentials := dict "name" "feed" "projected" (dict "sources" (list $token $authority)) }}
{{- $copy := dict "name" "feed-copy" "emptyDir" (dict "medium" "Memory") }}
{{- $mounts := list (dict "name" "feed" "mountPath" "/var/run/tombolo/feed" "readOnly" true) (dict "name" "feed-copy" "mountPath" "/var/run/tombolo/copy") }}
{{- $_ := set $pods "volumes" (concat $pods.volumes (list $credentials $copy)) }}
{{- $_ := set $pods "volumeMounts" (concat $pods.volumeMounts $mounts) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  {{- with $pods.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $pods.replicas }}
  {{- if $lag }}
  minReadySeconds: {{ $lag }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $labels) $pods.podLabels | toYaml | nindent 8 }}
      {{- with $pods.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- if has $role $fed }}
      automountServiceAccountToken: false
      {{- end }}
      # The variables of a Service named tombolo-* could be taken for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $lag $.Values.shutdown.delaySeconds $.Values.shutdown.drainSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        {{- if not (include "tombolo.isOpenShift" $) }}
        {{- $id := dig "runAsUser" 65532 $pods | int64 }}
        runAsUser: {{ $id }}
        runAsGroup: {{ $id }}
        fsGroup: {{ $id }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
        {{- if and (eq $role "proxy") $.Values.publishService }}
        # Behind an existing Service, listeners bind their own ports.
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "0"}
        {{- end }}
      topologySpreadConstraints:
        {{- range $key, $when := dict "topology.kubernetes.io/zone" $pods.zoneSpread "kubernetes.io/hostname" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $when }}
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
        {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick $pods "nodeSelector" "tolerations" "affinity" "priorityClassName" "volumes" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: tombolo
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{- include "tombolo.args" (list $ $role) | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- if has $role (list "controller" "proxy") }}
            {{- with dig "policy" "rateLimitStoreSecret" "" $.Values.AsMap }}
            - name: TOMBOLO_RATE_LIMIT_STORE
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
            {{- end }}
            {{- end }}
            {{- with $pods.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: probe, containerPort: 9901, protocol: TCP}
            {{- range $pods.ports }}
            - {{ toJson . }}
            {{- end }}
            {{- if and (eq $role "controller") $fed }}
            - {name: feed, containerPort: 9902, protocol: TCP}
            {{- end }}
            {{- if and (eq $role "proxy") (include "tombolo.hasPeers" $) }}
            - {name: peers, containerPort: 9903, protocol: TCP}
            {{- end }}
            {{- if eq $role "dns" }}
            - {name: dns, containerPort: 5300, protocol: UDP}
            - {name: dns-tcp, containerPort: 5300, protocol: TCP}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if and $lag (semverCompare ">=1.30.0-0" $.Capabilities.KubeVersion.Version) }}
          # The pod has left its slices, and goes on serving and passing its probe until load balancers have noticed.
          lifecycle:
            preStop:
              sleep: {seconds: {{ $lag }}}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- range $key, $value := pick $pods "resources" "volumeMounts" }}
          {{- if $value }}
          {{- dict $key $value | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: {{ $pods.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
