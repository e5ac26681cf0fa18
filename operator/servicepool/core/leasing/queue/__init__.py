"""A request, from either door until it has an instance: admission, its turn, and its promise."""
