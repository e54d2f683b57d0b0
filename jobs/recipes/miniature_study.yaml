# The paper's comparisons on the miniature. Beside a copy of this:
#
#     earvox miniature train --count 400 --seed 1
#     earvox miniature test --count 64 --seed 2
out: study
model: miniature
to: de

synthesize:
  corpora: train
  margins: [0, 0.2, 0.5]
  replicas: 2

train:
  protocols: [single-turn, multi-turn]
  delays: 0 # the paper's plain rows
  updates: 200
  candidates: 1

sweep:
  corpora: test
  policy: [confidence, wait-k, suffix-deletion, offline]
  comet: none
  replicas: 2
