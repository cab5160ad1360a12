"""What training and prediction share: a model's inputs, and the builders of its members."""
