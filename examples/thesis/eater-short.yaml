# The eater's other variants, far enough to see whether they learn. Run it with `--until train`.
study: eater
seeds: 1
variants: [no-aux, input-decoder, successor-features, expert-xy, expert-xy-colour, expert-xy-count]
train:
  steps: 160000
  longer_decoder: true # it starts slowly
  snapshots: 1
transfer:
  learning_rate: 0.00003
