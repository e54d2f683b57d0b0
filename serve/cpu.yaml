# Whisper on this machine's cores:  serve run serve/cpu.yaml
# `args` are the options of `earvox serve`. See docs/serving.md.
proxy_location: Disabled # The gateway listens by itself, on the head node.
applications:
  - name: earvox
    import_path: earvox.serving.app:build
    route_prefix: null
    args:
      model: openai/whisper-small
      host: 127.0.0.1
      port: 8000
