# 35 cases of MedR-Bench, by Qiu et al., from a third party's fork. CC BY-SA.
kind: downloads
files:
  - name: medrbench
    url: https://raw.githubusercontent.com/wumingxin238/MedRBench/827ee187d7e03a2dd6f735f9f8d676d0ee49ad1e/data/MedRBench/test_cases.json
    sha256: 64029585b07628e81e38c4a4a4c31019421b6bcde3b14281fd731ed811101264
