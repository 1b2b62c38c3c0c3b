apiVersion: countersign.dev/v1alpha1
kind: Source
metadata:
  name: shop
spec:
  openapi:
    configMapRef: {name: shop-description, key: openapi.yaml}
  backend:
    url: http://shop-api.shop.svc:8080
