"""`jat predict` for `ray submit` and `ray job submit`. It takes the same flags, and joins the cluster."""

from jat_pipeline.cli import job

job("predict")
