"""The baselines that the service fits on a site's own scans."""
