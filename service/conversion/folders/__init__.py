"""Model folders: sharded safetensors with their index, a config, and other files."""
