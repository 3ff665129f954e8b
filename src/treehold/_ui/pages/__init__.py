"""The handlers of requests, with a file for each part of the site."""
