python: "3.11"
build_dependencies:
  - pip
dependencies:
  # For the dependencies. The command runs the project's own code and conf/, never this copy.
  - .
