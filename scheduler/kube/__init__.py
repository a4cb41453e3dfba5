"""All HTTP to the API server: credentials, requests, list-and-watch, the Lease."""
