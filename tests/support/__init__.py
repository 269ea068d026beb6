"""What the tests share: inputs, comparisons, and references that use nothing of frit."""
