"""The brain analyzer."""
