"""From raw event logs to personal top-N lists."""
