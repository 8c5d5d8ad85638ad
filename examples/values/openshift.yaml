# `helm install` finds this out by itself, and `helm template` does not.
openShift: true
