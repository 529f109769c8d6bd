# With no `python` key, MLflow takes the version that it runs on itself, which needs no new build.
build_dependencies:
  - pip
dependencies:
  # For the dependencies. The command runs the project's own code and conf/, never this copy.
  - .
