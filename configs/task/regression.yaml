name: regression # continuous values: for each point of a scene from data.target_field, or for each object from data.target_table
