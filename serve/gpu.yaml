# Qwen2.5-Omni-7B on a cluster's GPUs:  serve deploy serve/gpu.yaml
# It listens on every address, so the cluster's nodes need EARVOX_API_KEY in their environment.
proxy_location: Disabled # The gateway listens by itself, on the head node.
applications:
  - name: earvox
    import_path: earvox.serving.app:build
    route_prefix: null
    args:
      model: Qwen/Qwen2.5-Omni-7B
      # adapter: [german=s3://bucket/runs/de, chinese=s3://bucket/runs/zh]
      engine: vllm
      device: cuda
      host: 0.0.0.0
      port: 8000
      min_replicas: 1
      max_replicas: 8
