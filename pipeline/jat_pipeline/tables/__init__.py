"""Tables as people save them. pyarrow reads the cells; this package works out how to call it."""
