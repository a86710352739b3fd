"""Pages and charts that work offline, shared by the run report and the dashboard."""
