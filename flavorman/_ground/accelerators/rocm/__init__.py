"""AMD's GPUs through ROCm."""
