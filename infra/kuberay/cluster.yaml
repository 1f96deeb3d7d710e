# The image has Ray without its dashboard, which KubeRay's own probes need, so these pods name theirs.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: diagtree
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # no actors here
      include-dashboard: "false"
    template:
      metadata:
        labels: {app: diagtree}
      spec:
        automountServiceAccountToken: false
        terminationGracePeriodSeconds: 900
        securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
        containers:
          - name: head
            image: diagtree
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
            resources:
              limits: {cpu: "2", memory: 8Gi}
            envFrom:
              - secretRef: {name: diagtree-ray}
            ports:
              - {name: gcs-server, containerPort: 6379}
            readinessProbe: {tcpSocket: {port: 6379}}
            livenessProbe: {tcpSocket: {port: 6379}, initialDelaySeconds: 60, failureThreshold: 12}
  workerGroupSpecs:
    - groupName: gpus
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams:
        node-manager-port: "6380"
        object-store-memory: "24000000000"
      template:
        metadata:
          labels: {app: diagtree}
        spec:
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 900
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: diagtree
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              resources:
                limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "2"}
              env:  # the operator's init container needs the token, and is not given `envFrom`
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: diagtree-ray, key: RAY_AUTH_TOKEN}
              envFrom:
                - secretRef: {name: diagtree-endpoints, optional: true}
              readinessProbe: {tcpSocket: {port: 6380}}
              livenessProbe: {tcpSocket: {port: 6380}, initialDelaySeconds: 60, failureThreshold: 12}
---
# Ray runs the code of whoever can reach it and has its token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: diagtree
spec:
  podSelector: {matchLabels: {app: diagtree}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app: diagtree}}
