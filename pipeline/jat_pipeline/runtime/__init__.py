"""What this process is and does: its code, memory, limits and progress."""
