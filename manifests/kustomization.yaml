# Files here that say so are generated from charts/servicepool.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - priorities.yaml
  - admission.yaml
  - operator-rbac.yaml
  - user-rbac.yaml
  - operator
  - operator-service.yaml
  - gateway.yaml
# To run your own build, set newName and newTag.
images:
  - {name: servicepool, newName: servicepool, newTag: dev}
