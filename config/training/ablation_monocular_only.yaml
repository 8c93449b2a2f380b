# Table V, "SOTA-M only". Give it after a recipe.
loss: {completion: 0}
schedule: {single_stage: true}
