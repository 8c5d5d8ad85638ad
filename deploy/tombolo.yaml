# Made from charts/tombolo by `cargo xtask generate`.
apiVersion: v1
kind: Namespace
metadata:
  name: tombolo-system
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tombolo-controller
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: controller
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tombolo-proxy
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: proxy
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: proxy
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: dns
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: dns
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tombolo-controller
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tombolo-proxy
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: proxy
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: dns
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tombolo-system:tombolo-controller"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongclusterplugins]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongupstreampolicies]
    verbs: [list, watch]
  - apiGroups: ["incubator.ingress-controller.konghq.com"]
    resources: [kongservicefacades]
    verbs: [list, watch]
  - apiGroups: ["multicluster.x-k8s.io"]
    resources: [serviceimports]
    verbs: [list, watch]
  - apiGroups: ["gateway.envoyproxy.io"]
    resources: [securitypolicies, clienttrafficpolicies, envoyextensionpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.kgateway.dev"]
    resources: [trafficpolicies, listenerpolicies, backendconfigpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.nginx.org"]
    resources: [accesspolicies, snippetspolicies, wafpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.flomesh.io"]
    resources: [accesscontrolpolicies, gatewaytlspolicies, upstreamtlspolicies, routerulefilterpolicies]
    verbs: [list, watch]
  - apiGroups: ["extension.gateway.flomesh.io"]
    resources: [listenerfilters]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [list, watch]
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gatewayclasses/status]
    verbs: [patch]
  - apiGroups: ["events.k8s.io"]
    resources: [events]
    verbs: [create]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gateways/status, listenersets/status, backendtlspolicies/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status]
    verbs: [patch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongupstreampolicies/status]
    verbs: [patch]
  - apiGroups: ["incubator.ingress-controller.konghq.com"]
    resources: [kongservicefacades/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, patch, delete]
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tombolo-system:tombolo-proxy"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongclusterplugins]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongupstreampolicies]
    verbs: [list, watch]
  - apiGroups: ["incubator.ingress-controller.konghq.com"]
    resources: [kongservicefacades]
    verbs: [list, watch]
  - apiGroups: ["multicluster.x-k8s.io"]
    resources: [serviceimports]
    verbs: [list, watch]
  - apiGroups: ["gateway.envoyproxy.io"]
    resources: [securitypolicies, clienttrafficpolicies, envoyextensionpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.kgateway.dev"]
    resources: [trafficpolicies, listenerpolicies, backendconfigpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.nginx.org"]
    resources: [accesspolicies, snippetspolicies, wafpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.flomesh.io"]
    resources: [accesscontrolpolicies, gatewaytlspolicies, upstreamtlspolicies, routerulefilterpolicies]
    verbs: [list, watch]
  - apiGroups: ["extension.gateway.flomesh.io"]
    resources: [listenerfilters]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [list, watch]
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tombolo-system:tombolo-dns"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: ["events.k8s.io"]
    resources: [events]
    verbs: [create]
  - apiGroups: ["multicluster.x-k8s.io"]
    resources: [serviceimports]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tombolo-system:tombolo-controller"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tombolo-system:tombolo-controller"}
subjects:
  - {kind: ServiceAccount, name: tombolo-controller, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tombolo-system:tombolo-proxy"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tombolo-system:tombolo-proxy"}
subjects:
  - {kind: ServiceAccount, name: tombolo-proxy, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tombolo-system:tombolo-dns"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tombolo-system:tombolo-dns"}
subjects:
  - {kind: ServiceAccount, name: tombolo-dns, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "tombolo-system:tombolo-controller"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "tombolo-system:tombolo-dns"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "tombolo-system:tombolo-controller"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "tombolo-system:tombolo-controller"}
subjects:
  - {kind: ServiceAccount, name: tombolo-controller, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "tombolo-system:tombolo-dns"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "tombolo-system:tombolo-dns"}
subjects:
  - {kind: ServiceAccount, name: tombolo-dns, namespace: "tombolo-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/component: dns
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombolo-controller
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: tombolo
        app.kubernetes.io/name: tombolo
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: tombolo-controller
      # The variables of a Service named tombolo-* could be taken for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: controller
      containers:
        - name: tombolo
          image: "tombolo:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --roles=controller
            - --controller-name=tombolo.dev/gateway
            - --ingress-class=tombolo
            - --probe-listen=:9901
            - --proxy-selector=app.kubernetes.io/name=tombolo,app.kubernetes.io/instance=tombolo,app.kubernetes.io/component=proxy
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: probe, containerPort: 9901, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombolo-proxy
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: proxy
spec:
  replicas: 2
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: proxy
  template:
    metadata:
      labels:
        app.kubernetes.io/component: proxy
        app.kubernetes.io/instance: tombolo
        app.kubernetes.io/name: tombolo
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: tombolo-proxy
      # The variables of a Service named tombolo-* could be taken for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: proxy
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: proxy
      containers:
        - name: tombolo
          image: "tombolo:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --roles=proxy
            - --controller-name=tombolo.dev/gateway
            - --drain-timeout=15s
            - --ingress-class=tombolo
            - --probe-listen=:9901
            - --shutdown-delay=20s
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: probe, containerPort: 9901, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
            failureThreshold: 6
          # The pod has left its slices, and goes on serving and passing its probe until load balancers have noticed.
          lifecycle:
            preStop:
              sleep: {seconds: 30}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: dns
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: dns
  template:
    metadata:
      labels:
        app.kubernetes.io/component: dns
        app.kubernetes.io/instance: tombolo
        app.kubernetes.io/name: tombolo
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: tombolo-dns
      # The variables of a Service named tombolo-* could be taken for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: dns
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: dns
      containers:
        - name: tombolo
          image: "tombolo:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --roles=dns
            - --controller-name=tombolo.dev/gateway
            - --dns-namespace=xcc-dns
            - --dns-zone=xcc.test,clusterset.local
            - --drain-timeout=15s
            - --ingress-class=tombolo
            - --probe-listen=:9901
            - --shutdown-delay=20s
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: probe, containerPort: 9901, protocol: TCP}
            - {name: dns, containerPort: 5300, protocol: UDP}
            - {name: dns-tcp, containerPort: 5300, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: "tombolo"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    ingressclass.kubernetes.io/is-default-class: "false"
spec:
  controller: "tombolo.dev/gateway"
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: "tombolo"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
spec:
  controllerName: "tombolo.dev/gateway"
