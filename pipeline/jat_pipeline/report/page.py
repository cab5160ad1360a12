def write_report(root, cache=None, again=True):
    return str(root)
