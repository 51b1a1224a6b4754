{{- $namespace := include "optio.sandboxNamespace" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: optio, namespace: {{ $namespace }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, list, watch]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]} # for restricted sandboxes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: optio, namespace: {{ $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: optio}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-worker, namespace: {{ .Release.Namespace }}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-the-gateway, namespace: {{ $namespace }}}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "optio.labels" (list . "worker") | nindent 14 }}
      ports: [{port: 4001}]
---
# Policies add up, so this one must leave out the sandboxes whose networkPolicy is restricted.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: and-the-internet, namespace: {{ $namespace }}}
spec:
  podSelector:
    matchExpressions: [{key: optio/restricted, operator: DoesNotExist}]
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson .Values.sandboxes.blockedIPv4 }}}
    {{- range .Values.sandboxes.extraEgress }}
    - {{ toJson . }}
    {{- end }}
