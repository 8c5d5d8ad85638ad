service:
  # This keeps the client's address. It also has Azure probe kube-proxy, and not a listener's `/`, which may answer 404.
  externalTrafficPolicy: Local
