# MZ-10's training split, as packaged by Chen et al. for DxFormer. The data's terms are not stated.
kind: downloads
files:
  - name: mz10
    url: https://raw.githubusercontent.com/lemuria-wchen/DxFormer/0e56c10518fe62aed38c96c2e67b9564d8269e70/data/mz10/train_set.json
    sha256: ddc43001cedb11e3b7fcf2becb2f22ac9ebc4704807e0256e69893226c983403
