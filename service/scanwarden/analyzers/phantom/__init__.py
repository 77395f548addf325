"""The phantom analyzer."""
