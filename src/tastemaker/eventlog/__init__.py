"""The day-partitioned event log, and Kafka and file ingestion into it."""
