"""The benchmark of tenure. `catalogue` lists the measurements, and `lab` is what they are written against."""
