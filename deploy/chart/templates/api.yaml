{{- $labels := include "optio.labels" (list . "api") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.api.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "optio.pod" (list . "api") | nindent 6 }}
          resources: {{ toJson .Values.api.resources }}
          ports:
            - {name: http, containerPort: 4000}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 6
          startupProbe:
            httpGet: {path: /alive, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe: # not /api/health: a restart would not bring the database back
            httpGet: {path: /alive, port: metrics}
            timeoutSeconds: 10
          lifecycle:
            preStop: {sleep: {seconds: 3}} # until no new request is routed here
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: 4000, targetPort: http}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - {hosts: [{{ .host | quote }}], secretName: {{ .tlsSecretName | quote }}}
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}-api, port: {name: http}}
{{- end }}
{{- end }}
