# A cluster for Ray's autoscaler on AWS: a head with MLflow, spot workers, and EFS as shared storage.
# Fill in each CHANGE_ME, and see docs/cluster.md:
#   pip install boto3 && make wheel && ray up cluster.yaml
#   ray attach cluster.yaml -p 8265 -p 5000     # the tunnel to the Jobs API and to MLflow
#   repscope submit odor-paper --address http://127.0.0.1:8265 --out /mnt/shared/odor-paper
cluster_name: repscope
auth_mode: token
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the head keeps its cores for the driver and MLflow
    node_config:
      InstanceType: m7a.xlarge
      ImageId: CHANGE_ME  # Ubuntu 26.04, which has Python 3.14, in your region
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 80}
  spot:
    min_workers: 0
    max_workers: 16
    resources: {}
    node_config:
      InstanceType: c7a.16xlarge
      ImageId: CHANGE_ME
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

file_mounts:
  ~/repscope-dist: ./dist

setup_commands:
  - sudo apt-get update -q && sudo apt-get install -qy nfs-common python3.14-venv
  - sudo mkdir -p /mnt/shared
  # The file system's security group must admit NFS from the cluster's.
  # By default NFS remembers "not found", and so hides a file that another node has since written.
  - >-
    mountpoint -q /mnt/shared || sudo mount -t nfs4 -o nfsvers=4.1,hard,noresvport,lookupcache=positive
    CHANGE_ME.efs.us-east-1.amazonaws.com:/ /mnt/shared
  - sudo chown ubuntu /mnt/shared
  - test -d ~/venv || (python3.14 -m venv ~/venv && echo 'source ~/venv/bin/activate' >> ~/.bashrc)
  - ~/venv/bin/pip install -q --constraint ~/repscope-dist/requirements.lock ~/repscope-dist/repscope-*.whl
head_setup_commands:
  - ~/venv/bin/pip install -q boto3
worker_setup_commands: []

# These machines are the cluster's alone, so restarting Ray on them ends no one else's work.
# Without a report URL, the head does not even report that telemetry is off.
# REPSCOPE_CLUSTER_CPUS is max_workers times a worker's 64 CPUs. Work is divided for that many before any has joined.
head_start_ray_commands:
  - ray stop
  - >-
    mkdir -p ~/mlflow && cd ~/mlflow && (MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    setsid nohup flock -n server.lock mlflow server --host 127.0.0.1 --port 5000
    --backend-store-uri sqlite:///mlflow.db --artifacts-destination /mnt/shared/mlflow-artifacts > server.log 2>&1 &)
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL= MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    REPSCOPE_CLUSTER_CPUS=1024 ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_USAGE_STATS_ENABLED=0 ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
