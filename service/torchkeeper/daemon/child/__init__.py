"""The short-lived process that does the heavy work of the service. The service never imports this package."""
