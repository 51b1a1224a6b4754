"""What keeps an install healthy, and tells people how it is doing."""
