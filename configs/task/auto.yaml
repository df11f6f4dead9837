name: auto # auto chooses classification for objects, and semantic_segmentation for scenes
