"""The dashboard and the report, with their templates and charts."""
