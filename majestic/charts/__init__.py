"""Private: results in, plotly figures out. No chart computes a model's formula."""
