# Apply an overlay, not this: ../gvisor or ../landlock.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sbx
resources: [namespace.yaml, deployment.yaml, service.yaml, network-policy.yaml, scaling.yaml]
images:
  - name: sbx-mcp
    newName: registry.example.org/sbx-mcp
    newTag: 0.2.0
