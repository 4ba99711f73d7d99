"""Plain records of what an evaluation and a comparison found, for the code that shows them."""
