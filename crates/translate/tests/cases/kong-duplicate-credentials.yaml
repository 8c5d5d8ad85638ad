# Of two consumers with one key or username, the younger is told. One text in two kinds of credential is no conflict.
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata: {name: veteran, creationTimestamp: "2024-01-01T00:00:00Z", annotations: {kubernetes.io/ingress.class: tombolo}}
username: veteran
credentials: [veteran-key, veteran-login, staff]
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata: {name: newcomer, creationTimestamp: "2025-01-01T00:00:00Z", annotations: {kubernetes.io/ingress.class: tombolo}}
username: newcomer
credentials: [staff, newcomer-key, newcomer-login]
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata: {name: signer, creationTimestamp: "2025-01-01T00:00:00Z", annotations: {kubernetes.io/ingress.class: tombolo}}
username: signer
credentials: [signer-jwt]
---
{apiVersion: v1, kind: Secret, metadata: {name: veteran-key, labels: {konghq.com/credential: key-auth}}, stringData: {key: shared}}
---
{apiVersion: v1, kind: Secret, metadata: {name: newcomer-key, labels: {konghq.com/credential: key-auth}}, stringData: {key: shared}}
---
{apiVersion: v1, kind: Secret, metadata: {name: signer-jwt, labels: {konghq.com/credential: jwt}}, stringData: {key: shared, secret: s}}
---
{apiVersion: v1, kind: Secret, metadata: {name: veteran-login, labels: {konghq.com/credential: basic-auth}}, stringData: {username: ann, password: one}}
---
{apiVersion: v1, kind: Secret, metadata: {name: newcomer-login, labels: {konghq.com/credential: basic-auth}}, stringData: {username: ann, password: two}}
---
{apiVersion: v1, kind: Secret, metadata: {name: staff, labels: {konghq.com/credential: acl}}, stringData: {group: staff}}
