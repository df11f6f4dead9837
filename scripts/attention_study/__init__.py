"""When does attention help? Networks with and without a block, on airborne LiDAR and on a task that needs context."""
