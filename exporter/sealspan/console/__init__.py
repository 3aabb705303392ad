"""A web page on loopback over the same queries as the command line. The journal stays the evidence."""
