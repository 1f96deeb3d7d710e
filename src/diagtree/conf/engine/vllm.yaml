# vLLM's AsyncLLM, with prefix caching.
kind: vllm
cache_gb: 2.0  # for keys and values, in vLLM and again for the critic
