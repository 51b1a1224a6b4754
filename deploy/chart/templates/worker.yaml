{{- $labels := include "optio.labels" (list . "worker") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
        optio/gateway: "true"
    spec:
      serviceAccountName: {{ .Release.Name }}-worker
      {{- include "optio.pod" (list . "worker") | nindent 6 }}
          resources: {{ toJson .Values.worker.resources }}
          ports:
            - {name: gateway, containerPort: 4001}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            tcpSocket: {port: gateway}
          startupProbe:
            httpGet: {path: /alive, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /alive, port: metrics}
            timeoutSeconds: 10
          lifecycle:
            preStop: {sleep: {seconds: 3}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  sessionAffinity: ClientIP # a fetch is several requests, and each worker has its own mirror of the repo
  ports:
    - {name: gateway, port: 4001, targetPort: gateway}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- $labels | nindent 4 }}
