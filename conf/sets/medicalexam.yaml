# MedicalExam, by the ATPO authors. No licence is stated: do not redistribute.
kind: downloads
files:
  - name: medicalexam
    url: https://raw.githubusercontent.com/Quark-Medical/ATPO/25af83688c06917f94245a4db06be7d0924c090c/dataset/aie_test_dataset.jsonl
    sha256: 60131062aaa29d0d1e425f4e3b756764ee6088049f4c5d119940476066725cd4
