name: instances # instance segmentation: the separate objects of a scene, from data.instance_field
