# For Ray's cluster launcher: a small head, and spot workers that come and go with a sweep's demand.
#
#   ray up aws.yaml          also copies ~/.ray/auth_token to the cluster
#   ray dashboard aws.yaml   forwards the Jobs API to http://127.0.0.1:8265
#   ray down aws.yaml        deletes the head's disk, so copy the studies first:
#   ray rsync-down aws.yaml '~/studies/' studies/
cluster_name: parbo
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 3

provider:
  type: aws
  region: eu-west-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/parbo:latest # built from the Dockerfile here
  container_name: parbo
  run_options:
    - --ulimit nofile=65536:65536
    - --volume /home/ubuntu/studies:/home/ray/studies # so that studies outlive the container

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # the driver runs here, and no trial does
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c6i.2xlarge
      InstanceMarketOptions: { MarketType: spot } # a reclaimed node's trials run again
      BlockDeviceMappings: *disk

initialization_commands:
  - mkdir -p /home/ubuntu/studies
setup_commands: []

# `ray up` runs these again on a live node, where the container holds this cluster alone.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address="$RAY_HEAD_IP:6379"
