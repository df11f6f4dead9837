"""How far do a few labels go, from scratch and from the pretrained model?"""
