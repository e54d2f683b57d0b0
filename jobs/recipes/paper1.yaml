# The study of Hoang and Axelrod (arXiv 2610.02612): 18 adapters for Qwen2.5-Omni-7B.
# It needs GPUs, and it has never been run at this size. Paths are relative to this file:
# copy it beside a data/ folder, or change them. Check it with `earvox run --dry-run`.
out: runs/paper1
model: Qwen/Qwen2.5-Omni-7B
from: en
to: [de, ja, zh]

synthesize:
  corpora:
    - data/LibriSpeech/train-clean-100
    - data/LibriSpeech/train-clean-360
    # The paper has 139,684 utterances in all, of which LibriSpeech gives 132,553. Cut this table
    # to the other 7,131, leaving out the clips of CoVoST 2's test set.
    - data/common_voice/en/train.tsv
  margins: [0, 0.2, 0.5]

train:
  protocols: [single-turn, multi-turn]
  per_language: true
  delays: 0 # the paper's plain rows
  rank: 32
  learning_rate: 5e-6
  updates: 6000
  candidates: 6

sweep:
  fleurs:
    corpora: data/fleurs/en_us # with de_de, ja_jp and cmn_hans_cn beside it
    split: test
    policy: [confidence, wait-k, suffix-deletion, offline]
    merge_tail: true
  covost2:
    corpora:
      - data/covost2/covost_v2.en_de.tsv
      - data/covost2/covost_v2.en_ja.tsv
      - data/covost2/covost_v2.en_zh-CN.tsv
      - data/common_voice/en
    split: test
    limit: 1999
    policy: [confidence, wait-k, suffix-deletion, offline]
    merge_tail: true

report:
  latency: al
