# A kind of the application's own, and an object of it. The order does not matter.
apiVersion: shop.example.com/v1
kind: Discount
metadata:
  name: spring
  namespace: shop
spec:
  percent: 10
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: discounts.shop.example.com
spec:
  group: shop.example.com
  scope: Namespaced
  names:
    kind: Discount
    plural: discounts
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                percent:
                  type: integer
