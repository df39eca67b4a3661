"""Words the fixes that rules offer, puts them in order, and turns them into steps to take by hand."""
