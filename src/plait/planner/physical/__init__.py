"""From a schedule to the steps of a plan."""
