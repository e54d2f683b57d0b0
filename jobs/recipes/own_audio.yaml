# Adapts a model to a folder of your own recordings, which need no transcripts.
# Copy this file beside that folder: paths are relative to it.
out: runs/own-audio
from: en
to: de
# Left out, the model is Qwen2.5-Omni-7B where a GPU can hold it, and whisper-small otherwise.
# model: Qwen/Qwen2.5-Omni-3B

synthesize:
  corpora: audio # one sentence or a few in each file, up to 30 s

# With no corpora, the sweep takes the utterances that training withheld. They also chose the
# checkpoint, so name a test set here for figures that you will publish.
sweep:
  policy: [confidence, local-agreement, offline]
  comet: none # COMET needs transcripts.
