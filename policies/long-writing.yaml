# Novels, reports and theses: the last pages set the voice, and the summary holds the plot.
extends: default

compaction:
  threshold: 80%
  tail: 20%
  keep_last: 6

summary:
  max_tokens: 6000
  share_beside_recall: 20%
  deadline: 45s

pins:
  cues: [point of view, tense, tone, 人称, 文风, 人设]
