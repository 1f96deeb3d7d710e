# Qwen2.5-7B-Instruct, which profile=diaggym_paper starts from. It has not been run.
kind: hub
name: Qwen/Qwen2.5-7B-Instruct
revision: main
