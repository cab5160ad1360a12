"""What direction, edge columns, text, kinds and regression score with no setting, beside their peers."""
