"""The review page, the letters to sites and the decisions in the output directory of `screen`."""
