# For nodes with gVisor. Inside it, each call gets the native tier's namespaces.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, runtime-class.yaml]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/runtimeClassName, value: gvisor}
