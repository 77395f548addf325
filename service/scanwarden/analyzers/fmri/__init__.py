"""The fmri analyzer."""
