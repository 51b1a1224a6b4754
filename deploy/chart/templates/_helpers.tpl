{{- define "optio.sandboxNamespace" -}}
{{ .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Namespace) }}
{{- end }}

{{/* Takes a list: the chart's context, and a component's name. */}}
{{- define "optio.labels" -}}
app.kubernetes.io/name: optio
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "optio.publicUrl" -}}
{{- $ingress := .Values.ingress }}
{{- $byIngress := and $ingress.host (printf "%s://%s" (ternary "https" "http" (ne $ingress.tlsSecretName "")) $ingress.host) }}
{{- .Values.publicUrl | default $byIngress }}
{{- end }}

{{- define "optio.settings" -}}
{{- $temporal := .Values.temporal }}
{{- $sandboxes := .Values.sandboxes }}
{{- $own := dict
  "OPTIO_RUNTIME" "kubernetes"
  "OPTIO_NAMESPACE" (include "optio.sandboxNamespace" .)
  "OPTIO_GATEWAY_URL" (printf "http://%s-gateway.%s.svc:4001" .Release.Name .Release.Namespace)
  "OPTIO_GATEWAY_LISTEN" "0.0.0.0:4001"
  "OPTIO_METRICS_LISTEN" "0.0.0.0:9464"
  "OPTIO_PUBLIC_URL" (include "optio.publicUrl" .)
  "OPTIO_TEMPORAL_ADDRESS" (required "Set temporal.address." $temporal.address)
  "OPTIO_TEMPORAL_NAMESPACE" $temporal.namespace
  "OPTIO_TEMPORAL_TLS" ($temporal.tls | default "")
  "OPTIO_TEMPORAL_TLS_CA" (and $temporal.caSecretName "/etc/optio/temporal-ca/ca.crt")
  "OPTIO_TEMPORAL_TLS_CERT" (and $temporal.clientSecretName "/etc/optio/temporal-client/tls.crt")
  "OPTIO_TEMPORAL_TLS_KEY" (and $temporal.clientSecretName "/etc/optio/temporal-client/tls.key")
  "OPTIO_AGENT_IMAGE" $sandboxes.image
  "OPTIO_IMAGE_PULL_SECRETS" (join "," $sandboxes.imagePullSecrets)
  "OPTIO_AGENT_NODE_SELECTOR" $sandboxes.nodeSelector
  "OPTIO_AGENT_TOLERATIONS" $sandboxes.tolerations
}}
{{- range $name, $value := mergeOverwrite $own .Values.settings }}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) }}
{{- if not (has $text (list "" "null" "{}" "[]")) }}{{/* an empty one would hide the Secret's */}}
- name: {{ $name }}
  value: {{ quote $text }}
{{- end }}
{{- end }}
{{- end }}

{{- define "optio.mountedSecrets" -}}
{{- $all := dict "postgres" .Values.postgresSecretName "temporal-ca" .Values.temporal.caSecretName "temporal-client" .Values.temporal.clientSecretName }}
{{- range $folder, $secret := $all }}
{{- if $secret }}
{{ $folder }}: {{ $secret | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* A pod's spec, which ends in its container. Takes a list: the chart's context, and an optio command. */}}
{{- define "optio.pod" -}}
{{- $command := last . }}
{{- with first . -}}
{{- $secrets := include "optio.mountedSecrets" . | fromYaml -}}
enableServiceLinks: false
imagePullSecrets:
  {{- range .Values.imagePullSecrets }}
  - name: {{ . }}
  {{- end }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: data, emptyDir: {}}
  - {name: cache, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  {{- range $folder, $secret := $secrets }}
  - {name: {{ $folder }}, secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}}
  {{- end }}
containers:
  - name: {{ $command }}
    image: {{ required "Set image to one built from deploy/Dockerfile." .Values.image | quote }}
    imagePullPolicy: {{ .Values.imagePullPolicy }}
    args: [{{ $command }}]
    envFrom:
      - secretRef: {name: {{ required "Set secretName." .Values.secretName | quote }}}
    env: {{- include "optio.settings" . | indent 6 }}
    volumeMounts:
      - {name: data, mountPath: /data}
      - {name: cache, mountPath: /cache}
      - {name: tmp, mountPath: /tmp}
      {{- range $folder, $_ := $secrets }}
      - {name: {{ $folder }}, mountPath: /etc/optio/{{ $folder }}, readOnly: true}
      {{- end }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
{{- end }}
{{- end }}
