behaviors:
  Seeker:
    checkpoint_interval: 5000
    hyperparameters:
      batch_size: 256
      beta: 0.001
      buffer_size: 1024
      epsilon: 0.2
      lambd: 0.9
      learning_rate: 0.003
      learning_rate_schedule: linear
      num_epoch: 3
    keep_checkpoints: 5
    max_steps: 1000
    network_settings:
      hidden_units: 32
      normalize: false
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
        strength: 1.0
    summary_freq: 500
    time_horizon: 64
    trainer_type: ppo
