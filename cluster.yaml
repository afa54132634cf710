# A Ray cluster on AWS: a CPU head, and spot GPU workers while there is work for them.
# Follow docs/cluster.md, which creates the security group and the two instance profiles named below.
cluster_name: study
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5
auth_mode: token  # `ray up` copies your ~/.ray/auth_token to the nodes, and makes one if you have none

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # terminate: a stopped node's disk is still billed

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # No run trains here. The driver prepares the data, and commits every result.
    resources: {CPU: 0}
    node_config: &node
      # Put your group's id here. Without this key, Ray makes a group that opens SSH to everyone.
      SecurityGroupIds: [sg-REPLACE-ME]
      InstanceType: m7i.2xlarge  # 8 cores, 32 GiB
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: study-head}
      MetadataOptions: {HttpTokens: required}
      InstanceInitiatedShutdownBehavior: terminate
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  # The second kind is no fallback: when AWS refuses a spot request, Ray asks for the same kind again.
  # If one kind stays sold out, set its max_workers to 0 and run `ray up` again.
  l4:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config: &worker
      <<: *node
      InstanceType: g6.xlarge
      IamInstanceProfile: {Name: study-worker}
      InstanceMarketOptions: {MarketType: spot}
  a10g:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      <<: *worker
      InstanceType: g5.xlarge

# Named one by one: Ray reads every file below a mount, even those that rsync excludes, such as .venv.
file_mounts:
  ~/checkout/study: study
  ~/checkout/models: models  # study/zoo links here
  ~/checkout/ablations: ablations  # study/ablations links here
  ~/checkout/pyproject.toml: pyproject.toml
  ~/checkout/constraints.txt: constraints.txt
  ~/checkout/README.md: README.md
rsync_exclude: [.git, .venv, __pycache__, /results]

setup_commands:
  # The image's own Python is not the one that constraints.txt is tested on.
  - test -x ~/.local/bin/uv || curl -LsSf https://astral.sh/uv/0.14.0/install.sh | sh
  - test -x ~/venv/bin/pip || ~/.local/bin/uv venv --clear --seed --managed-python --python 3.14 ~/venv
  - grep -q '~/venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token' >> ~/.bashrc
  - cd ~/checkout && rm -rf build && pip install -c constraints.txt . 'ray[default]' boto3
  - test -e ~/ablations || ln -s checkout/ablations ~/ablations
head_setup_commands: []  # else Ray adds its own

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
  # A worker's Ray stops when it misses the head. Then no one else is left to end the machine.
  - nohup setsid -f sh -c 'while sleep 300 && pgrep -x raylet; do true; done; sudo shutdown -h now' > /dev/null 2>&1
