"""The report's page: its parts, its charts and the template that shows them."""
