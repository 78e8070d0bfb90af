# Two nodes and Redis. docs/guides/containers.md says how to apply them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - kubernetes/broker.yaml
  - kubernetes/redis.yaml

# Name the registry to which you pushed the image.
images:
  - name: sse-broker
    newName: registry.example.com/sse-broker
    newTag: "2"

# The generated name changes with the content, so a new configuration replaces the pods one by one.
configMapGenerator:
  - name: sse-broker
    files:
      - broker.json=cluster.json
