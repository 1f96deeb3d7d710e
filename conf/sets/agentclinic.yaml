# AgentClinic, by Schmidgall et al. MIT.
kind: downloads
files:
  - name: agentclinic
    url: https://raw.githubusercontent.com/SamuelSchmidgall/AgentClinic/b6570edefb940857a7c334350656b29f9d984f24/agentclinic_medqa_extended.jsonl
    sha256: 54a024eb2705c6c55d1988766adf4ab02ea7bbe2a28f843107b740032200f232
