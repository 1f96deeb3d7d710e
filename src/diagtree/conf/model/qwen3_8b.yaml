kind: hub
name: Qwen/Qwen3-8B
revision: main
