defaults:
  - common
  - _self_
  - attention: nonlocal # before the groups that override it
  - model: resnet14
  - data: synthetic
  - task: auto
  - loss: auto
  - optim: auto
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output: null # the run's folder; by default a new one in runs/
resume: null # a checkpoint to continue from; auto continues the run in output, or starts it if there is none
init_from: null # a checkpoint or state dict with pretrained weights to fine-tune, or airborne
seed: 0 # the random seed of the weights, the order of samples, augmentation and dropout

train:
  epochs: null # by default 12, or enough epochs for 400 steps; 800 for regression, and 1500 for instances
  steps: null # the number of optimizer steps, in place of epochs
  minutes: null # about how long to train, in place of epochs; the run times a few steps, and stores the number that fit as steps
  batch_size: auto # the global batch size over all DDP ranks; auto is 16 or 32 objects, or 2 to 8 crops
  accumulate: 1 # gradient accumulation: split each batch into this many micro-batches, to save memory
  workers: null # DataLoader workers; by default none on a CPU and up to 8 for each GPU
  clip_norm: null # gradient clipping: the largest allowed norm of the gradient
  average_decay: 0.0 # the decay of an exponential moving average (EMA) of the weights, which is validated and saved; 0 for no EMA
  freeze_norm: false # freeze BatchNorm's running statistics
  sync_norm: false # SyncBatchNorm: share BatchNorm's statistics between GPUs
  compile: false # experimental: torch.compile the network and, on a GPU, replay it as a CUDA graph
  overlap: false # experimental: on a GPU, prefetch each batch while the previous step runs
  voxelize_on_device: false # experimental: augment and voxelize on the GPU, and not in the DataLoader workers
  label_smoothing: auto # the share of each label that is spread over all classes; needs cross_entropy among the losses; auto is 0.1 for objects and 0 for scenes
  class_balance: auto # class weighting by inverse frequency to this power, from 0 to 1; needs cross_entropy or focal; auto weights rare classes up
  class_weights: null # further class weights, as {name: factor}
  save_minutes: 10 # last.pt is saved at this interval, and after each epoch
  log_every: 10 # the number of steps between entries in TensorBoard
  validate_every: 1 # the number of epochs between validations; the last epoch is always validated
  patience: null # early stopping: stop when the validation score has not improved for this many epochs
  attention_point: null # TensorBoard shows the attention map of this point of the first validation sample; by default one near its middle

hydra:
  help:
    template: |
      Train a sparse-voxel network with attention.

        snl-train [config=NAME or FILE.yaml] [key=value ...] [--multirun]

      Examples:
        snl-train                                    (synthetic shapes, about a minute)
        snl-train data=folder data.root=my_objects   (a folder for each class)
        snl-train data=scenes data.root=my_scans     (a class at each point)
        snl-train config=modelnet40 data.root=data/modelnet40 attention=multihead
        snl-train resume=auto output=runs/first      (continue that run)
        snl-train init_from=runs/first/best.pt data.root=other_objects
        snl-train --multirun attention=none,nonlocal seed=0,1,2 output=runs/sweep

      Choices:
      $APP_CONFIG_GROUPS

        config= also takes a YAML file of your own, such as a copy that snl-config makes.
        loss= and attention= also take a list, such as 'loss=[cross_entropy,lovasz]'.
        model, data, task, loss and optim also take a custom class, as in model._target_=my_nets.Net.

      Keys, with their values for this command line. A run chooses and logs each value that is auto:

      $CONFIG
