"""The running service: intake, dispatch, baselines, alerts and deliveries."""
