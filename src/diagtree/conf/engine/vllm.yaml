# The AsyncLLM engine of vLLM, with prefix caching.
kind: vllm
cache_gb: 2.0  # the most GB of keys and values, for the sampler and again for the critic
