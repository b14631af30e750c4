# For ordinary nodes with Linux 6.12 or later. Their seccomp profile denies user namespaces.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --runtime=landlock}
