"""What is read off each outer fold's fitted winner for the report."""
