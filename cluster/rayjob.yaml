# One job on a cluster of its own, which goes when the job ends. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: earvox-synthesize
spec:
  entrypoint: >-
    python jobs/synthesize.py s3://BUCKET/talks --to de,zh --out s3://BUCKET/chains
    --model Qwen/Qwen2.5-Omni-7B --device cuda --replicas 8
  backoffLimit: 2 # Each retry gets a new cluster, and resumes.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token, secretName: earvox-token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0"} # No model runs beside the driver.
      template:
        spec:
          containers:
            - name: ray
              image: &image REGISTRY/earvox:0.1.0
              envFrom: &environment
                - secretRef: {name: earvox-env}
              resources:
                limits: {cpu: 4, memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {num-gpus: "0"}
        template:
          spec:
            containers:
              - name: ray
                image: *image
                envFrom: *environment
                resources:
                  limits: {cpu: 8, memory: 32Gi}
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: *image
                envFrom: *environment
                resources:
                  requests: {ephemeral-storage: 40Gi} # for the model's files
                  limits: {cpu: 6, memory: 48Gi, nvidia.com/gpu: 1}
