"""Pages, pictures and metrics. They decide nothing."""
