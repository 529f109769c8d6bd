"""The stored format: writing, reading back and resuming. The only importer of MLflow."""
