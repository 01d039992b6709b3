"""Sources that only scan: the small protocol that other packages implement, and the session around it."""
