"""What every layer needs: errors, limits, memory, threads, progress and safe outputs."""
