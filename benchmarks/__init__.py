"""Speed, scale and accuracy, measured. docs/performance.md and docs/accuracy.md give the commands."""
