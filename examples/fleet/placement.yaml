# Who gets the manifests of app/, how they differ, and in which order. Pass it to `tombolo fleet place` as --base.
apiVersion: tombolo.dev/v1alpha1
kind: Placement
metadata:
  name: shop
spec:
  clusterSelector:
    matchLabels: {tier: edge}
  overrides:
    - clusterSelector:
        matchLabels: {region: eu}
      target: {kind: HorizontalPodAutoscaler, name: shop}
      patch:
        spec: {minReplicas: 2}
  stages:
    - clusterSelector:
        matchLabels: {ring: canary}
      wait: 5s
      deadline: 2m
