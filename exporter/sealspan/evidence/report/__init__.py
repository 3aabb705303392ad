"""A bundle as a page that an auditor can read and print. The console shares its drawing."""
