# fedslice access tune examples/sweep.yaml --out runs/sweep
scenario: costly-handoff
set: {devices: 30}
rounds: 8
samples: 2
search:
  gamma: {grid: [0.5, 0.9]}
  lr: {loguniform: [0.001, 0.03]}
asha: {grace_rounds: 2, reduction_factor: 2}
