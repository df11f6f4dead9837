name: auto # auto chooses instances or regression if data has their keys; otherwise classification for objects, and semantic_segmentation for scenes
