# A Llama or Qwen model on the Hugging Face hub, with safetensors weights.
kind: hub
name: ???
revision: main
