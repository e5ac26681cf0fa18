"""Which nodes an instance gets: joins the calendars to `core/placement`."""
