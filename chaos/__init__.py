"""A seeded fault run on a real cluster, and a checker that holds its history to the promises."""
