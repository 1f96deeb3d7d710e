# Dxy's test split, as packaged by Chen et al. for DxFormer. The data's terms are not stated.
kind: downloads
files:
  - name: dxy
    url: https://raw.githubusercontent.com/lemuria-wchen/DxFormer/0e56c10518fe62aed38c96c2e67b9564d8269e70/data/dxy/test_set.json
    sha256: fd0601aa05448fb3787ab124500ab69dee94a92fd77e45a5ff2ad60bd715b3e9
