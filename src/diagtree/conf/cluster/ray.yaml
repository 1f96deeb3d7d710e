# Rollout workers and trainer ranks on a Ray cluster that is already running.
kind: ray
address: auto  # HOST:PORT of its head; auto is $RAY_ADDRESS, or else the one on this machine
rollout_workers: 2
gpus_per_worker: 0.0  # 0 for the CPU; 0.5 puts two on a GPU
trees_per_worker: 32  # at once; the others wait for whichever worker is free first
trainer_ranks: 2
gpus_per_rank: 0.0  # 0 for the CPU, or over 0.5
wait_seconds: 900.0  # for the cluster to find room for them
