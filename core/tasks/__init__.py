"""One function for each job: it opens the inputs, calls the stages and writes the outputs."""
