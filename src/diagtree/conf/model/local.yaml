# A Hugging Face folder of a Llama or Qwen model, with safetensors weights.
kind: local
path: ???  # the model's folder
