"""The mathematics of tree RL. Nothing here imports an engine or an orchestrator."""
