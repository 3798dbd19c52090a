"""The packages, the image, the compose file, the chart and the dashboard."""
