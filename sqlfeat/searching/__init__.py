"""The search: label rows, their split, the evaluator and the strategies."""
