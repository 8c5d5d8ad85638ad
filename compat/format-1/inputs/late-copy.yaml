# What an interrupted write of the release would create on east, after the hub object has gone.
apiVersion: v1
kind: ConfigMap
metadata:
  name: deleted
  labels: {tombolo.dev/fleet: default}
  annotations: {tombolo.dev/owner: ConfigMap/default/deleted}
