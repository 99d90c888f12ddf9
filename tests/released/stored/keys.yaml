streams:
- own.py:Dimmed
model: own.py:Mixed
methods:
- own.py:Momentum
- own.py:Renew
measures:
- own.py:Largest
- own.py:Slope
configs: 2
seeds: 2
tasks: 3
steps: 8
batch_size: 8
pool: 7
evaluation: 64
keep_models: true
hp:
  optimizer: adam
  lr:
  - 0.03
  - 0.003
  l2: 0.01
  beta1: 0.9
  beta2: 0.99
  eps: 0.0001
  period: 3
