# Paper 2's Bestow for English into Korean, at its sizes. It has never been run.
out: runs/paper2-ko
from: en
to: ko

# The paper has about 3,700 hours of these. Each manifest needs transcripts and Korean references.
align:
  corpora: [data/librispeech.jsonl, data/common_voice_14.jsonl, data/must_c.jsonl]
  max_seconds: 30

train_policy:
  llm: Qwen/Qwen2.5-3B # the paper's size; our summary of it names no model
  size: paper # a new 300M Conformer, 2 conditioning layers and a 30M policy
  rank: 8
  block_seconds: 0.64
  updates: 180000
  batch_size: 64 # about 600 s

sweep:
  fleurs:
    corpora: data/fleurs
    split: test
    policy: [learned, fixed, alignatt, offline]
  silfleurs:
    corpora: data/fleurs
    split: test
    policy: [learned, fixed]
    lead_in: 5
    noise: data/musan/noise
