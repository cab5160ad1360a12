# A CPU head, CPU workers for solve and GPU workers for train, for `ray up` from the checkout's root.
# docs/cluster.md says what has been tested, and how the nodes get access to your bucket.
cluster_name: jat
max_workers: 12
upscaling_speed: 4.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311
  container_name: ray

head_node_type: head
# jat reads `resources` to tell what the cluster can grow to, so keep them true to the instance types.
available_node_types:
  head: # Runs the driver and ingest, so its memory must hold the edge list.
    resources: {CPU: 0}
    node_config:
      InstanceType: r6i.2xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 250}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    docker:
      worker_image: rayproject/ray:2.61.0-py311-gpu
    node_config:
      InstanceType: g5.2xlarge
      BlockDeviceMappings: *disk

file_mounts:
  ~/jat-gnn: .
cluster_synced_files: []
rsync_exclude: [".git", ".venv", ".tools", "runs"]
rsync_filter: [".gitignore"]

# Editable, so that `ray rsync-up cluster.yaml` is enough after a change. The driver sends its code to the workers.
setup_commands:
  - pip install --constraint ~/jat-gnn/constraints.txt --editable ~/jat-gnn

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
