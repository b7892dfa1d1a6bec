# eater-thesis for four variants. The transfer takes the training rate, as a sweep would cost more than all the rest.
study: eater
seeds: 2
variants: [no-aux, next-agent-state, pick-red, pick-red-short, random]
agent:
  control_discount: null # as the thesis states
transfer:
  tasks: [pick-red]
  learning_rate: 0.00003
