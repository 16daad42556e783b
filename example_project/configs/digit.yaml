num_epoch: 30
batch_size: 32
optimizer:
  name: adam
  learning_rate: 5e-3
  learning_rate_policy: cosine
