"""Pure span processing: an OTLP request in, redacted spans and journal bodies out. No I/O."""
