"""The HTTP shell over the operations: the API, the event stream, webhooks and the dashboard."""
