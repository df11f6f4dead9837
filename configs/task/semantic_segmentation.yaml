name: semantic_segmentation # one class for each point of a scene
