"""What training and prediction share: a member's setup, its inputs, and the builders of networks and trees."""
