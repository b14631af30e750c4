apiVersion: v1
kind: Service
metadata:
  name: sbx-mcp
spec:
  selector: {app.kubernetes.io/name: sbx-mcp}
  # Sessions and jobs live in one replica.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8080, targetPort: http}
