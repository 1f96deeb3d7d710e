# MediQ, by Li et al. CC BY 4.0.
kind: downloads
files:
  - name: mediq_dev
    url: https://raw.githubusercontent.com/stellalisy/mediQ/faa2ce62fef0423e35af4c31d7537aad973173eb/data/all_dev_good.jsonl
    sha256: 3bfc7090d060dd8d11e4237344ed78846707faab433a84d078191627ad3c9526
  - name: mediq_craft
    url: https://raw.githubusercontent.com/stellalisy/mediQ/faa2ce62fef0423e35af4c31d7537aad973173eb/data/all_craft_md.jsonl
    sha256: 658441e6c6692c84d78fdf1c5ddb406ee6705f4a43330f0f759a1b941d8bfcdc
