# The driver joins the cluster as a node that offers nothing. It is a plain Job, and not a RayJob,
# so that Kubernetes' SIGTERM goes to diagtree while its node is still up.
apiVersion: batch/v1
kind: Job
metadata:
  name: diagtree
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - action: Ignore  # an eviction does not count against that limit
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels: {app: diagtree}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 900  # to save a checkpoint and upload it
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: driver
          image: diagtree
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command:
            - bash
            - -euc
            - |
              mkdir -p /volume/project
              cd /volume/project
              rm -rf flows src tasks
              # An upgrade may have pinned the splits here, and the image does not have them.
              if [ -d conf ]; then find conf ! -type d ! -path conf/sets/splits.json -delete; fi
              cp -RP /project/. .
              until ray health-check --address="$RAY_ADDRESS"; do sleep 5; done
              ray start --address="$RAY_ADDRESS" --num-cpus=0 --num-gpus=0 \
                --object-store-memory=24000000000
              exec diagtree run "$@"
            - driver
          args:
            - profile=smol
            - engine=vllm
            - threads=4
            - cluster=ray
            - cluster.rollout_workers=2
            - cluster.gpus_per_worker=1
            - cluster.trainer_ranks=2
            - cluster.gpus_per_rank=1
            - trainer.zero_stage=3
          env:
            - {name: RAY_ADDRESS, value: "diagtree-head-svc:6379"}
          envFrom:
            - secretRef: {name: diagtree-ray}
            - secretRef: {name: diagtree-servers}
            - secretRef: {name: diagtree-endpoints, optional: true}
          resources:
            limits: {cpu: "8", memory: 96Gi, nvidia.com/gpu: "1"}  # the GPU is for `evaluate`
          volumeMounts:
            - {name: project, mountPath: /volume}
            - {name: object-store, mountPath: /dev/shm}
      volumes:
        - {name: project, persistentVolumeClaim: {claimName: diagtree}}
        - {name: object-store, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: diagtree
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 200Gi}
