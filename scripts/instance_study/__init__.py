"""Instance segmentation of objects on tables and of trees, beside methods that learn nothing."""
