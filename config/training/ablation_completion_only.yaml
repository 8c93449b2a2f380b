# Table V, "SOTA-C only". Give it after a recipe.
loss: {structure: 0}
