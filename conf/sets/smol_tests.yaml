# MedicalExam, and a sample of AgentClinic. Their own files in this folder give the credits.
kind: downloads
files:
  - name: medicalexam
    url: https://raw.githubusercontent.com/Quark-Medical/ATPO/25af83688c06917f94245a4db06be7d0924c090c/dataset/aie_test_dataset.jsonl
    sha256: 60131062aaa29d0d1e425f4e3b756764ee6088049f4c5d119940476066725cd4
  - name: agentclinic
    url: https://raw.githubusercontent.com/SamuelSchmidgall/AgentClinic/b6570edefb940857a7c334350656b29f9d984f24/agentclinic_medqa_extended.jsonl
    sha256: 54a024eb2705c6c55d1988766adf4ab02ea7bbe2a28f843107b740032200f232
    sample: 20
