# Dxy's training split, as packaged by Chen et al. for DxFormer. The data's terms are not stated.
kind: downloads
files:
  - name: dxy
    url: https://raw.githubusercontent.com/lemuria-wchen/DxFormer/0e56c10518fe62aed38c96c2e67b9564d8269e70/data/dxy/train_set.json
    sha256: e68fc9d41b5c57d8531e124c5bf32aa6172c740f3658433a8ebee7c1034c9356
