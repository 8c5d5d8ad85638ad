# Arguments of `helm --set`. Each is tried on top of the one that heads its list.
fleet.enabled=false:
  - image.repository=registry.test/tombolo,image.tag=v9
  - image.pullPolicy=Always
  - image.pullSecrets={registry}
  - controllerNames={a.test/gateway,b.test/gateway}
  - gatewayClass.create=false
  - gatewayClass.name=edge
  - gatewayClass.parameters=settings
  - ingressClass.create=false
  - ingressClass.name=edge
  - ingressClass.default=true
  - ingressClass.defaultCertificate=certs/any
  - ingressClass.parameters=settings
  - watchNamespaces={shop}
  - secretNamespaces={certs}
  - publishService=edge/proxy
  - rbac.create=false
  - args={--allow-external-names}
  - shutdown.delaySeconds=7
  - shutdown.drainSeconds=9
  - pods.replicas=5
  - pods.resources.limits.memory=1Gi
  - pods.serviceAccountAnnotations.a=b
  - pods.podAnnotations.a=b
  - pods.podLabels.a=b
  - pods.env[0].name=A
  - pods.volumes[0].name=a
  - pods.volumeMounts[0].name=a
  - pods.nodeSelector.a=b
  - pods.tolerations[0].key=a
  - pods.affinity.nodeAffinity.a=b
  - pods.priorityClassName=high
  - pods.zoneSpread=DoNotSchedule
  - pods.maxUnavailable=30%
  - controller.enabled=false
  - controller.args={--write-status=false},controller.replicas=3
  - proxy.args={--access-log},proxy.replicas=3
  - dns.enabled=false
  - dns.args={--dns-ttl=9},dns.replicas=3
  - dns.zones={a.test}
  - dns.namespaces={names}
  - dns.clusterIP=10.96.0.53
  - kong.adminService=kong/admin
  - kong.adminUrls={https://kong.test}
  - monitoring.serviceMonitor=true
  - monitoring.prometheusRule=true
  - monitoring.dashboard=true
watchNamespaces={shop}:
  - rbac.clusterRoles=false
kong.adminService=kong/admin:
  - kong.tokenSecret=token
monitoring.serviceMonitor=true,monitoring.prometheusRule=true,monitoring.dashboard=true:
  - monitoring.labels.a=b
secretNamespaces={certs}:
  - fleet.enabled=true
secretNamespaces={certs},fleet.enabled=true:
  - fleet.crds=false
  - fleet.args={--fleet-grace=9s},fleet.replicas=3
  - fleet.allowRoles={team=arn:aws:iam::111122223333:role/fleet}
  - dns.routeZones={fleet.test}
