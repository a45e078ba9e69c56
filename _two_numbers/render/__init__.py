"""A result as a document, and a writer for each format."""
