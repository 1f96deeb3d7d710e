# MZ-10's test split, as packaged by Chen et al. for DxFormer. The data's terms are not stated.
kind: downloads
files:
  - name: mz10
    url: https://raw.githubusercontent.com/lemuria-wchen/DxFormer/0e56c10518fe62aed38c96c2e67b9564d8269e70/data/mz10/test_set.json
    sha256: 58f1bb9010920fabbb30998645b77955e09eabd8e5cbabe34dcb4af1aa6f1bc4
