"""`python -m featimp_mlflow` is `featimp`."""

from featimp_mlflow.cli.main import main

if __name__ == "__main__":
    main()
