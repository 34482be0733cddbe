"""Liu and others, "Feature Augmentation with Reinforcement Learning": its methods and its baselines."""
