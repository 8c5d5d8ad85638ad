#!/bin/sh
# Makes a key and a certificate for HOST that last 30 days. It writes both as a TLS Secret to
# FOLDER/SECRET.yaml, and the certificate alone, for clients to trust, to FOLDER/SECRET.crt.
set -eu
if [ $# -ne 3 ]; then
  echo "usage: $0 SECRET HOST FOLDER" >&2
  exit 2
fi
secret=$1 host=$2 folder=$3
umask 077

key=$(openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256)
echo "$key" | openssl req -x509 -key /dev/stdin -days 30 -subj "/CN=$host" \
  -addext "subjectAltName=DNS:$host" -out "$folder/$secret.crt"

cat >"$folder/$secret.yaml" <<EOF
apiVersion: v1
kind: Secret
metadata: {name: $secret}
type: kubernetes.io/tls
data:
  tls.crt: $(base64 -w0 "$folder/$secret.crt")
  tls.key: $(echo "$key" | base64 -w0)
EOF
