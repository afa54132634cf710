# A Ray cluster on Linux machines of your own. Edit `provider` and `auth`, and follow docs/cluster.md.
cluster_name: study-machines

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/study  # with no passphrase: Ray copies it to the head, which logs in to the workers

auth_mode: token  # `ray up` copies your ~/.ray/auth_token to the nodes, and makes one if you have none

# Named one by one: Ray reads every file below a mount, even those that rsync excludes, such as .venv.
file_mounts:
  ~/study-node/study: study
  ~/study-node/models: models  # study/zoo links here
  ~/study-node/ablations: ablations  # study/ablations links here
  ~/study-node/pyproject.toml: pyproject.toml
  ~/study-node/constraints.txt: constraints.txt
  ~/study-node/README.md: README.md
rsync_exclude: [.git, .venv, __pycache__, /results]

setup_commands:
  # Every node needs the very same Python.
  - test -x ~/.local/bin/uv || curl -LsSf https://astral.sh/uv/0.14.0/install.sh | sh
  - test -x ~/study-node/venv/bin/pip || ~/.local/bin/uv venv --clear --seed --managed-python --python 3.14 ~/study-node/venv
  - grep -q study-node ~/.bashrc || echo 'export PATH=~/study-node/venv/bin:$PATH RAY_AUTH_MODE=token' >> ~/.bashrc
  - cd ~/study-node && rm -rf build && venv/bin/pip install -c constraints.txt . 'ray[default]'
  - test -e ~/ablations || ln -s study-node/ablations ~/ablations

# At Ray's own niceness of 15, any other busy program would starve the runs.
head_start_ray_commands:
  - ray stop
  # Ray's newer autoscaler never starts a worker from a list of addresses.
  - >-
    ulimit -n 65536; RAY_worker_niceness=0 RAY_enable_autoscaler_v2=0 ray start --head --port=6379
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_worker_niceness=0 ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
