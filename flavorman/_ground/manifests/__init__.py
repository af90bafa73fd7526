"""Reading manifests, and the data that flavorman ships."""
