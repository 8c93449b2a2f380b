# Table V, "Sparse-GT only". Give it after a recipe.
loss: {completion: 0, structure: 0}
schedule: {single_stage: true}
