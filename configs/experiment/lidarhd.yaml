# Airborne LiDAR with the class codes of IGN's LiDAR HD.
data:
  name: scenes
  label_field: classification
  classes:
    unclassified: [1]
    ground: [2]
    low_vegetation: [3]
    medium_vegetation: [4]
    high_vegetation: [5]
    building: [6]
  ignore: [64]
  features: [offset, height, intensity, return_number, number_of_returns]
train:
  epochs: 200
  validate_every: 10
  class_balance: 0.3
  label_smoothing: 0.0
