# Live translation at earvox-live-head-svc:8000. See docs/clusters.md.
# The gateway listens by itself on the head, so it is behind the head's Service, which KubeRay
# moves to the new cluster in an upgrade. earvox-live-serve-svc leads to the workers, where nothing
# listens; KubeRay only counts its endpoints to call the service ready.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: earvox-live
spec:
  serveConfigV2: |
    proxy_location: Disabled
    applications:
      - name: earvox
        import_path: earvox.serving.app:build
        route_prefix: null
        args:
          model: Qwen/Qwen2.5-Omni-7B
          # adapter: [german=s3://BUCKET/runs/de]
          engine: vllm
          device: cuda
          host: 0.0.0.0 # needs EARVOX_API_KEY in the Secret earvox-env
          port: 8000
          min_replicas: 1
          max_replicas: 8
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token, secretName: earvox-token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0"} # No model runs beside the gateway.
      template:
        spec:
          containers:
            - name: ray
              image: &image REGISTRY/earvox:0.1.0
              envFrom: &environment
                - secretRef: {name: earvox-env}
              resources:
                limits: {cpu: 4, memory: 16Gi}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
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
                # KubeRay's own probe would wait for Serve's proxy, which is off.
                readinessProbe: &ready
                  httpGet: {path: /api/healthz, port: 52365}
                  timeoutSeconds: 5
      - groupName: gpu
        minReplicas: 1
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
                readinessProbe: *ready
