# Both teachers and the labels from the first step, for as many steps. Give it after a recipe.
schedule: {single_stage: true}
