# The short ModelNet40 recipe.
data:
  name: modelnet40
  points: 1024
  val_fraction: 0.05
train:
  epochs: 12
  batch_size: 32
  label_smoothing: 0.2
