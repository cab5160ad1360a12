# For `ray job submit`, run from the checkout's root: the job then runs this checkout's code on every node.
working_dir: .
excludes: [.git, .venv, .tools, runs, tests, docs]
env_vars:
  PYTHONPATH: pipeline
