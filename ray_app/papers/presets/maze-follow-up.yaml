# The follow-up to Wang's thesis: three trunks, each plain and with five control goals, transferred to every cell.
study: maze
seeds: 5
agent:
  convolutions: [[32, 4, 1, 1], [16, 4, 2, 2]]
  activation: relu
variants:
  relu: {train.learning_rate: 0.00003}
  relu-goals: {train.learning_rate: 0.0001, agent.loss: all-goals}
  wide: {train.learning_rate: 0.00003, agent.width: 640}
  wide-goals: {train.learning_rate: 0.0001, agent.width: 640, agent.loss: all-goals}
  fta: {train.learning_rate: 0.0001, agent.activation: fta}
  fta-goals: {train.learning_rate: 0.0003, agent.activation: fta, agent.loss: all-goals}
train:
  replay: 100000
  target_every: 64
  stop_at: 1                # once the last 100 episodes have all reached the goal
  snapshots: 1
transfer:
  learning_rate: sweep      # for each goal, on other runs than those that are reported
  along:
    rank: [                 # of the goal, from the most like the original
      0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
      29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54,
      55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77, 78, 79, 80,
      81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105,
      106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118, 119, 120, 121, 122, 123, 124, 125, 126,
      127, 128, 129, 130, 131, 132, 133, 134, 135, 136, 137, 138, 139, 140, 141, 142, 143, 144, 145, 146, 147,
      148, 149, 150, 151, 152, 153, 154, 155, 156, 157, 158, 159, 160, 161, 162, 163, 164, 165, 166, 167, 168,
      169, 170, 171, 172]
sweep:
  rates: [0.003, 0.001, 0.0003, 0.0001, 0.00003]
  runs: 2
analysis:
  definitions: follow-up
