# SmolLM2-135M-Instruct, which is small enough to train on a CPU.
kind: hub
name: HuggingFaceTB/SmolLM2-135M-Instruct
revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
