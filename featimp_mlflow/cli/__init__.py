"""Commands, the typed config and exit codes. The only importer of Hydra."""
