"""What the dashboard's tests look at fwd with: HTTP, a browser and Prometheus."""
