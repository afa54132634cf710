"""`study submit`: a study sent from a laptop to the head of a cluster, and its results brought back."""
