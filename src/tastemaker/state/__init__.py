"""Recent events, availability and erasures, shared by the server's workers."""
