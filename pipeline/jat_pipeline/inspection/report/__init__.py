"""report.html: one page, with no script and no outside resource."""
