# Rollout workers and trainer ranks on a Ray cluster that is already running.
kind: ray
address: auto  # HOST:PORT of Ray's head; auto is $RAY_ADDRESS, or else the one on this machine
rollout_workers: 2  # how many Ray actors grow trees
gpus_per_worker: null  # each worker's share of a GPU, or 0; null shares out what the cluster has
trees_per_worker: 32  # how many trees a worker grows at once; the others wait for a free one
trainer_ranks: 2  # how many Ray actors update the models
gpus_per_rank: null  # each rank's share: 0 or over 0.5; null shares out what the cluster has
wait_seconds: 900.0  # how long to wait for the cluster to find room for them
