# AgentClinic and MedR-Bench together. Their own files in this folder give the credits.
kind: downloads
files:
  - name: agentclinic
    url: https://raw.githubusercontent.com/SamuelSchmidgall/AgentClinic/b6570edefb940857a7c334350656b29f9d984f24/agentclinic_medqa_extended.jsonl
    sha256: 54a024eb2705c6c55d1988766adf4ab02ea7bbe2a28f843107b740032200f232
  - name: medrbench
    url: https://raw.githubusercontent.com/wumingxin238/MedRBench/827ee187d7e03a2dd6f735f9f8d676d0ee49ad1e/data/MedRBench/test_cases.json
    sha256: 64029585b07628e81e38c4a4a4c31019421b6bcde3b14281fd731ed811101264
