service:
  # This keeps the client's address.
  externalTrafficPolicy: Local
  annotations:
    cloud.google.com/l4-rbs: enabled
