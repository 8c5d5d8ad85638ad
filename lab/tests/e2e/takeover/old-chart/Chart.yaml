apiVersion: v2
name: ingress-nginx
description: A stand-in for ingress-nginx's chart, with the names, labels, flags and ports of its objects
version: 0.0.0
