"""The processes that do the heavy work of the service. The service never imports this package."""
