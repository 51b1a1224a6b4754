# Required: an image built from deploy/Dockerfile.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: the name of a Secret of yours with OPTIO_DATABASE_URL, OPTIO_ENCRYPTION_KEY and OPTIO_ADMIN_TOKEN.
# Any other setting may be in it too, such as OPTIO_TEMPORAL_API_KEY or OPTIO_OIDC_CLIENT_SECRET.
secretName: ""

# Other settings, by their variables' names.
settings: {}

temporal:
  address: "" # required, as host:port
  namespace: default
  tls: false # an API key or a Secret below turns it on too
  caSecretName: "" # a Secret with ca.crt, for a server whose certificate is private
  clientSecretName: "" # a Secret with tls.crt and tls.key, for mutual TLS

# A Secret that is mounted at /etc/optio/postgres, for sslrootcert and the like in the database's URL.
postgresSecretName: ""

# By default, the Ingress's address.
publicUrl: ""

ingress:
  host: "" # empty for no Ingress
  className: ""
  tlsSecretName: ""
  annotations: {}

api:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

worker:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}

nodeSelector: {}
tolerations: []

sandboxes:
  # The chart makes this namespace, so that the workers' rights reach no pod or Secret of their own.
  # By default, the release's namespace with -sandboxes after it.
  namespace: ""
  image: "" # built from deploy/agent.Dockerfile, or any image with Python and git
  imagePullSecrets: [] # Secrets in the sandboxes' namespace: add them once the chart has made it
  nodeSelector: {}
  tolerations: []
  # Sandboxes reach the gateway, the cluster's DNS, and every address but these.
  # Add your PostgreSQL's and Temporal's if those are public.
  blockedIPv4: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
  # More NetworkPolicy egress rules, such as for an internal package mirror or a node-local DNS cache.
  extraEgress: []
