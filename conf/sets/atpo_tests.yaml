# The three test sets by the ATPO authors. No licence is stated: do not redistribute.
kind: downloads
files:
  - name: medicalexam
    url: https://raw.githubusercontent.com/Quark-Medical/ATPO/25af83688c06917f94245a4db06be7d0924c090c/dataset/aie_test_dataset.jsonl
    sha256: 60131062aaa29d0d1e425f4e3b756764ee6088049f4c5d119940476066725cd4
  - name: medqa
    url: https://raw.githubusercontent.com/Quark-Medical/ATPO/25af83688c06917f94245a4db06be7d0924c090c/dataset/medqa_test_dataset.jsonl
    sha256: 5e10a4dc50802e2dc3c156a3bc9e33111837dd762dff97aaaa0327fc4fdbba46
  - name: medmcqa
    url: https://raw.githubusercontent.com/Quark-Medical/ATPO/25af83688c06917f94245a4db06be7d0924c090c/dataset/mcqa_test_dataset.jsonl
    sha256: 39496e5f689f4179903c127bddfed8ca152cb6ee818130b8dc8f00aa6d911f13
