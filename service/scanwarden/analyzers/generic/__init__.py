"""The generic analyzer."""
