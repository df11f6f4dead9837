defaults:
  - common
  - _self_
  - attention: nonlocal # before the groups that override it
  - model: resnet14
  - data: synthetic
  - task: auto
  - loss: cross_entropy
  - optim: adamw
  - config_file # what config= names
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output: null # the run's folder; by default a new one in runs/
resume: null # a checkpoint, or auto: continue the run in output, or start it
init_from: null # a checkpoint to fine-tune
seed: 0 # of the weights, the order of samples, augmentation and dropout

train:
  epochs: null # by default 12, or enough for 400 steps
  batch_size: null # over all ranks; by default 16 objects or 4 crops
  accumulate: 1 # work through each batch in this many parts, to save memory
  workers: null # processes that make batches; by default none on a CPU and up to 8 for each GPU
  clip_norm: null # scale the gradient down to at most this norm
  average_decay: 0.0 # if set, validate and save a moving average of the weights
  freeze_norm: false # keep BatchNorm's statistics as they are
  sync_norm: false # share BatchNorm's statistics between GPUs
  compile: false # torch.compile the network and, on a GPU, replay it as a CUDA graph
  overlap: false # on a GPU, prepare each step while the one before runs
  voxelize_on_device: false # move the points and voxelize them there, not in the workers
  label_smoothing: 0.1 # the share of each label that is spread over all classes; for cross_entropy
  class_balance: 0.0 # weigh each class by its rarity to this power, from 0 to 1; for cross_entropy and focal
  class_weights: null # further factors, as {name: factor}
  save_minutes: 10 # last.pt is saved this often, and after each epoch
  log_every: 10 # steps between points in TensorBoard
  validate_every: 1 # epochs between validations; there is always one at the end
  patience: null # stop once the validation score has not risen for this many epochs
  attention_point: 0 # TensorBoard shows what this point of the first validation sample attends to

hydra:
  help:
    template: |
      Train a sparse-voxel network with attention.

        snl-train [config=NAME or FILE.yaml] [key=value ...] [--multirun]

      Examples:
        snl-train                                    (synthetic shapes, about a minute)
        snl-train data=folder data.root=my_objects   (a folder for each class)
        snl-train data=scenes data.root=my_scans data.label_field=classification data.voxel_size=0.25
        snl-train config=modelnet40 data.root=data/modelnet40 attention=multihead
        snl-train resume=auto output=runs/first      (continue that run)
        snl-train init_from=runs/first/best.pt data.root=other_objects
        snl-train --multirun attention=none,nonlocal seed=0,1,2 output=runs/sweep

      Choices:
        config=     airborne, lidarhd, modelnet40, modelnet40_best, semantickitti_small,
                    or a YAML file of your own, such as snl-config copies;
                    as published: minkunet_s3dis, minkunet_scannet, minkunet_semantickitti,
                    ptv3_s3dis, ptv3_scannet, ptv3_semantickitti
        model=      resnet14, resnet18, resnet34, resnet50, unet,
                    minkunet, minkunet14a, minkunet18a, minkunet34c, ptv3, ptv3_small
        attention=  none, nonlocal, multihead, serialized, global_context, squeeze_excite
        data=       synthetic, folder, scenes, modelnet10, modelnet40, scanobjectnn,
                    semantickitti, nuscenes, s3dis, scannet, shapenetpart, pointcept
        task=       auto, classification, semantic_segmentation
        loss=       cross_entropy, focal, lovasz, dice, or a list such as '[cross_entropy,lovasz]'
        optim=      adamw, muon, sgd
        A class of your own, for model, data, task, loss or optim: model._target_=my_nets.Net

      Keys, with their values for this command line:

      $CONFIG
