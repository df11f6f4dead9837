name: auto # classification for objects, and semantic segmentation for scenes
