apiVersion: v2
name: tombolo
description: Gateway API, Ingress and DNS for a fleet of Kubernetes clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [gateway-api, ingress, dns, multi-cluster]
