"""MMN (Wu, Mu, Thiyagalingam and Goulermas, 2023). Names and equation numbers are the paper's."""
