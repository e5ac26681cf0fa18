"""What the broker remembers: the world, its entities and the two calendars. Nothing here decides."""
