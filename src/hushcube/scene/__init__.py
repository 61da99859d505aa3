"""Valid samples as float32 tiles, and the one sampler."""
