# A Llama or Qwen model on the Hugging Face hub, with safetensors weights.
kind: hub
name: ???  # the model's name on the hub
revision: main  # its branch, tag or commit
