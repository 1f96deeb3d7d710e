kind: hub
name: Qwen/Qwen2.5-7B-Instruct
revision: main
