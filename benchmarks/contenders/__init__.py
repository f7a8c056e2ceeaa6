"""Each does the archive's job its own way: `run(source, output)`."""
