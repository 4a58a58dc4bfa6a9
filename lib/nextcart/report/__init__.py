"""The pages that people read: a night's report, and a comparison."""
