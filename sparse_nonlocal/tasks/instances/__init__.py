"""Instance segmentation: the task, the grouping of its outputs into instances, and their scores."""
