behaviors:
  Seeker:
    trainer_type: ppo
