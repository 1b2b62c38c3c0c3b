# Two Kustomizations, with no dependsOn between them. The product may wait days for a person's approval, and
# meanwhile an upgrade, a rollback or a suspension of a customer must still go through.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop-product
  namespace: shop
spec:
  sourceRef: {kind: GitRepository, name: shop}
  path: ./shop
  # Flux reads subfolders too, so the customers are taken out here.
  patches:
    - target: {group: countersign.dev, kind: Installation}
      patch: |
        $patch: delete
        apiVersion: countersign.dev/v1alpha1
        kind: Installation
        metadata: {name: any}
  targetNamespace: shop
  serviceAccountName: flux-product
  interval: 5m
  # Removing an Approval from Git withdraws it.
  prune: true
  # No health checks: a capability that waits for approval is no failed deployment.
  wait: false
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop-customers
  namespace: shop
spec:
  sourceRef: {kind: GitRepository, name: shop}
  path: ./shop/customers
  targetNamespace: shop
  serviceAccountName: flux-customers
  interval: 5m
  prune: true
  # Ready once every customer is served the version that Git names.
  wait: true
  timeout: 5m
