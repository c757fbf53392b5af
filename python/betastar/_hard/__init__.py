"""The bottlenecks that charge for H(Z): deterministic, generalised, and hard clustering."""
