behaviors:
  Seeker:
    trainer_type: ppo
    max_steps: 1000
    summary_freq: 500
    checkpoint_interval: 5000
    keep_checkpoints: 5
    time_horizon: 64
    hyperparameters:
      learning_rate: 0.003
      learning_rate_schedule: linear
      buffer_size: 1024
      batch_size: 256
      num_epoch: 3
      beta: 0.001
      epsilon: 0.2
      lambd: 0.9
    network_settings:
      hidden_units: 32
      num_layers: 2
      normalize: false
    reward_signals:
      extrinsic:
        gamma: 0.9
        strength: 1.0
