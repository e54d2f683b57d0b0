# What `earvox demo` runs, after it has written the two corpora beside this file.
out: .
model: miniature
to: de
synthesize:
  corpora: miniature-train
  replicas: 2
train:
  updates: 500 # half of the default, to finish in ten minutes on two cores
  candidates: 2
sweep:
  corpora: miniature-test
  replicas: 2
  policy: confidence
  comet: none
report:
  budget: 2.5
