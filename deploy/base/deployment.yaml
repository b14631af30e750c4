apiVersion: apps/v1
kind: Deployment
metadata:
  name: sbx-mcp
spec:
  replicas: 5
  selector:
    matchLabels: {app.kubernetes.io/name: sbx-mcp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sbx-mcp}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than --drain-delay and --drain-timeout together.
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sbx-mcp
          image: sbx-mcp
          args:
            - --http=0.0.0.0:8080
            - --http-hosts=sbx-mcp,sbx-mcp.sbx,sbx-mcp.sbx.svc,sbx-mcp.sbx.svc.cluster.local
            - --token-file=/etc/sbx/tokens
            # Four sandboxes. The rest of the 1 GiB is for /tmp, gVisor, and the watchdog's lag.
            - --memory=160m
            - --memory-budget=640m
            - --max-sessions=3
            - --max-timeout=60
            - --keep-output=8m
            - --drain-delay=10
            - --drain-timeout=60
          ports:
            - {name: http, containerPort: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits: {cpu: "1", memory: 1Gi}
            requests: {cpu: 250m, memory: 256Mi}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/sbx, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 128Mi}
        - name: tokens
          secret: {secretName: sbx-mcp-tokens, defaultMode: 0440}
