# For `ray up`. Replace REGISTRY and AMI, and make the two instance profiles: see docs/clusters.md.
cluster_name: earvox
auth_mode: token # `ray up` copies your token to the nodes, and makes one if you have none.
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/earvox:0.1.0
  container_name: earvox
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_DEFAULT_REGION=us-west-2
initialization_commands:
  - aws ecr get-login-password --region us-west-2 | docker login -u AWS --password-stdin REGISTRY

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # No model runs beside the driver.
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: earvox-head}
      ImageId: &ami AMI
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  cpu:
    min_workers: 1
    max_workers: 4
    resources: {CPU: 8}
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: earvox-worker}
      ImageId: *ami
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6e.2xlarge # one L40S, 48 GB
      IamInstanceProfile: {Name: earvox-worker}
      ImageId: *ami
      BlockDeviceMappings: *disk

# Left out, these would be Ray's defaults, which install packages and open the dashboard to the network.
setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --num-cpus=0 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
