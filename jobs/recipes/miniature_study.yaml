# The paper's comparisons on the miniature, as docs/findings.md reports them. Beside a copy of this:
#
#     earvox miniature train --count 1200 --seed 1
#     earvox miniature test --count 128 --seed 2
out: study
model: miniature
to: de

synthesize:
  corpora: train
  margins: [0, 0.2, 0.5]

train:
  protocols: [single-turn, multi-turn]
  delays: 0 # the paper's plain rows

sweep:
  corpora: test
  policy: [confidence, wait-k, suffix-deletion, offline]
  comet: none
