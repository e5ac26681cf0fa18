# A second operator, for what is labelled servicepool.io/shard=east. Install manifests/ first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../manifests/operator]
nameSuffix: -east
labels:
  - pairs: {servicepool.io/shard: east}
    includeSelectors: true
# The same image as in manifests/kustomization.yaml.
images:
  - {name: servicepool, newName: servicepool, newTag: dev}
