# Qwen3-8B, which profile=atpo_paper starts from. It has not been run.
kind: hub
name: Qwen/Qwen3-8B
revision: main
