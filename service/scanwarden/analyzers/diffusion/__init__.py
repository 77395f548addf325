"""The diffusion analyzer."""
